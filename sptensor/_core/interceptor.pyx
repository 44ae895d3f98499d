"""What stands in for a method or function of SciPy's, and chooses for each call who answers it.

It is compiled so that small calls stay cheap, and so that it adds no frame: SciPy's warnings find
the user's line by counting frames.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.time cimport perf_counter

from sptensor._core.runtime.threads import available


cdef extern from "Python.h":
    """
    static __thread double inner_seconds;
    static __thread int open_calls, is_in_method;

    static vectorcallfunc *entry_of(PyObject *f) {
        if (!PyVectorcall_Function(f)) return NULL;
        return (vectorcallfunc *)((char *)f + Py_TYPE(f)->tp_vectorcall_offset);
    }
    """
    ctypedef object (*vectorcallfunc)(object, PyObject **, size_t, PyObject *)
    object PyMethod_New(object function, object instance)
    object PyObject_Vectorcall(object function, PyObject **args, size_t count, PyObject *names)
    double inner_seconds  # Of the counted calls inside the one that this thread is in.
    int open_calls
    bint is_in_method  # Whether the innermost of those calls is of a method.
    vectorcallfunc *entry_of(object function)


cnp.import_array()

# Common reasons to leave a call to SciPy.
ARGUMENTS = "these arguments"
MALFORMED = "a malformed array"
NO_GAIN = "we would not be faster"
ONE_THREAD = "we would not be faster on one thread"
OTHER_FUNCTION = "not a function that sptensor takes"
OTHER_METHOD = "not a method that sptensor takes"
SMALL = "small input"
SUBCLASS = "a subclass"
WARNS = "SciPy may warn or raise"

# What every class has, and what AnnData's views override.
UNUSED_IN_PRODUCTS = frozenset(
    "__annotations__ __dict__ __doc__ __firstlineno__ __module__ __static_attributes__ __weakref__ "
    "__abstractmethods__ _abc_impl __init__ __setitem__ copy".split()
)

cdef Py_ssize_t min_entries = 0, products_per_entry = 1


class Declined(Exception):
    """A handler leaves the call to the original method. The argument says why.

    Except for LIL's, a handler may also return it, which saves a few microseconds.
    """


def set_thresholds(Py_ssize_t entries, Py_ssize_t products):
    """Set the entries from which handlers are asked, and the multiplications that count as one."""
    global min_entries, products_per_entry
    min_entries, products_per_entry = entries, products


cdef too_few(double count, double alone, double shared):
    """Why so many entries are too few, or None. With a threshold of zero, any number will do."""
    if not min_entries or count >= max(alone, min_entries):
        return None
    if count < max(shared, min_entries):
        return NO_GAIN
    return None if available() > 1 else ONE_THREAD


def require_entries(double count, needed=None):
    """Decline fewer entries than the threshold, or than `needed` on one thread and on several.

    Only without `needed` is the reason that the input is small.
    """
    if needed is None:
        reason = SMALL if count < min_entries else None
    else:
        reason = too_few(count, needed[0], needed[1])
    if reason is not None:
        raise Declined(reason)


def is_small(double count):
    return count < min_entries


def is_answering():
    """Whether this thread is inside an intercepted call."""
    return open_calls > 0


cdef double size_of(value) noexcept:
    return cnp.PyArray_SIZE(<cnp.ndarray>value) if cnp.PyArray_Check(value) else 0


cdef double stored(array) except -1:
    return size_of(getattr(array, "data", None))


@cython.final
cdef class Tally:
    cdef readonly Py_ssize_t calls
    cdef readonly double seconds
    cdef double latest  # The seconds of the last call that was timed.


cdef class Interceptor:
    """Offers calls to `handler`, if it is `enabled`. With None for a handler, it only counts them.

    `tallies` has a Tally for each reason why the original answered, and under None one for the
    handler. A call's seconds leave out those of the counted calls inside it.
    """

    cdef dict __dict__
    cdef object __weakref__
    cdef readonly str label
    cdef readonly dict tallies
    cdef public bint enabled
    cdef public object handler
    cdef bint is_method

    cdef call_original(self, tuple args, dict options):
        raise NotImplementedError

    cdef answer(self, tuple args, dict options, reason):
        """Ask the handler, unless there is already a `reason` to ask the original."""
        global inner_seconds, open_calls, is_in_method
        cdef double start = perf_counter(), earlier = inner_seconds, seconds
        cdef bint was_in_method = is_in_method
        inner_seconds, is_in_method = 0, self.is_method
        open_calls += 1
        try:
            if reason is None:
                try:
                    result = self.handler(args, options)
                    if type(result) is not Declined:
                        return result
                    reason = result.args[0]
                except Declined as declined:
                    reason = declined.args[0]
                except MemoryError:
                    reason = "too little memory"
            return self.call_original(args, options)
        finally:
            open_calls -= 1
            is_in_method = was_in_method
            seconds = perf_counter() - start
            self.count(reason, seconds - inner_seconds)
            inner_seconds = earlier + seconds

    cdef int count(self, reason, double seconds) except -1:
        cdef Tally tally = self.tallies.get(reason)
        if tally is None:
            tally = self.tallies.setdefault(reason, Tally.__new__(Tally))
        with cython.critical_section(tally):
            tally.calls += 1
            tally.seconds += seconds
            tally.latest = seconds
        return 0


@cython.final
cdef class FunctionInterceptor(Interceptor):
    cdef readonly object original

    def __init__(self, str label, original, handler):
        self.label, self.original, self.handler, self.tallies = label, original, handler, {}

    def __call__(self, *args, **options):
        if not self.enabled or (self.handler is None and is_in_method):
            return self.original(*args, **options)
        return self.answer(args, options, OTHER_FUNCTION if self.handler is None else None)

    cdef call_original(self, tuple args, dict options):
        return self.original(*args, **options)


@cython.final
cdef class TensorScreen:
    """A handler that declines a call whose argument at `position` is a `kind` with few elements.

    That saves up to a tenth of the time of a PyG layer on a small graph.
    """

    cdef object handler, kind, declined
    cdef Py_ssize_t position, needed

    def __init__(self, handler, kind, Py_ssize_t position, Py_ssize_t needed):
        self.handler, self.kind, self.position, self.needed = handler, kind, position, needed
        self.declined = Declined(SMALL)

    def __call__(self, tuple args, dict options):
        if min_entries and self.position < len(args) and type(args[self.position]) is self.kind:
            if args[self.position].numel() < self.needed:
                return self.declined
        return self.handler(args, options)


cdef dict detours = {}


cdef object take_detour(function, PyObject **args, size_t count, PyObject *names):
    return PyObject_Vectorcall(detours[function], args, count, names)


@cython.final
cdef class CompiledEntry:
    """The code that a compiled function's vectorcall slot points to. Calling this runs it."""

    cdef object function
    cdef vectorcallfunc code

    def __cinit__(self, function):
        cdef vectorcallfunc *slot = entry_of(function)
        if slot == NULL or type(function).__name__ != "cython_function_or_method":
            raise TypeError("not a Cython function")
        if slot[0] == <vectorcallfunc>take_detour:
            raise TypeError("the function is already diverted")
        self.function, self.code = function, slot[0]

    def __call__(self, *args, **options):
        cdef tuple values = (*args, *options.values()), names = tuple(options)
        cdef PyObject *keywords = <PyObject *>names if names else NULL
        return self.code(self.function, PySequence_Fast_ITEMS(values), len(args), keywords)

    def divert(self, target):
        """Send the function's calls to `target`."""
        detours[self.function] = target
        entry_of(self.function)[0] = <vectorcallfunc>take_detour

    def restore(self):
        entry_of(self.function)[0] = self.code


@cython.final
cdef class MethodInterceptor(Interceptor):
    """Offers only large calls of `owner`'s method `name`: with the entries that are `needed`.

    With None for that, it offers all.
    `own` is the original if the class defines it itself.
    """

    cdef readonly object owner
    cdef readonly str name
    cdef readonly object own
    cdef object sparse_types, inherited
    cdef tuple bases
    cdef bint is_product, is_constructor, takes_any_size, gathers
    cdef double alone, shared

    def __init__(self, owner, str name, handler, needed, bint is_product, sparse_types):
        self.is_method, self.takes_any_size = True, needed is None
        self.gathers = owner.__name__.startswith("csr") and name in ("__matmul__", "__mul__")
        self.alone, self.shared = needed or (0, 0)
        self.owner, self.name, self.own = owner, name, owner.__dict__.get(name)
        self.bases, self.inherited = tuple(map(vars, owner.__mro__[1:])), getattr(owner, name)
        self.label = f"{owner.__name__}.{name}"
        self.handler, self.sparse_types, self.tallies = handler, sparse_types, {}
        self.is_product, self.is_constructor = is_product, name == "__init__"

    def __get__(self, instance, _owner):
        return self if instance is None else PyMethod_New(self, instance)

    def __getattr__(self, name):
        if name in ("__code__", "__defaults__", "__kwdefaults__", "__globals__", "__closure__"):
            return getattr(self.__wrapped__, name)
        raise AttributeError(f"'function' object has no attribute {name!r}")

    def __reduce__(self):
        return getattr, (self.owner, self.name)

    def __call__(self, *args, **options):
        if not self.enabled or self.is_replaced():
            return self.call_original(args, options)
        if self.handler is None:
            if is_in_method:  # It is a step of a call that is counted already.
                return self.call_original(args, options)
            return self.answer(args, options, OTHER_METHOD)
        if self.takes_any_size and args and type(args[0]) is self.owner:
            return self.answer_element(args, options)
        kind = type(args[0]) if args and isinstance(args[0], self.owner) else None
        cdef double entries = self.entries(args) if kind is not None else -1
        if entries < 0:
            return self.call_original(args, options)
        if self.takes_any_size:
            reason = None
        elif entries < min_entries and stored(args[0]) < min_entries:
            reason = SMALL
        else:
            reason = too_few(entries, self.alone, self.shared)
        if kind is not self.owner and reason is not SMALL and not self.is_inherited(kind, args):
            reason = SUBCLASS
        return self.answer(args, options, reason)

    cdef bint is_replaced(self) except -1:
        """Whether the program has since put its own method in a base class."""
        if self.own is None:
            for base in self.bases:
                if self.name in base:
                    return base[self.name] is not self.inherited
        return False

    cdef answer_element(self, tuple args, dict options):
        """Most calls skip the clock, which is a fifth of their time, and count as the last one.

        With the mean instead, one early pause would inflate every later call.
        """
        cdef Tally tally = self.tallies.get(None)
        if tally is None or tally.calls < 64 or tally.calls % 16 == 0:
            return self.answer(args, options, None)
        try:
            result = self.handler(args, options)
        except Declined as declined:
            reason = declined.args[0]
        else:
            with cython.critical_section(tally):
                tally.seconds += tally.latest
                tally.calls += 1
            return result
        return self.answer(args, options, reason)

    cdef call_original(self, tuple args, dict options):
        kind = type(args[0]) if args and isinstance(args[0], self.owner) else self.owner
        return (self.own or getattr(super(self.owner, kind), self.name))(*args, **options)

    cdef double entries(self, tuple args) except -2:
        """The size of a call, or -1 for a constructor that only takes over the given arrays."""
        if self.takes_any_size:
            return 0
        other = args[1] if len(args) > 1 else None
        if self.is_constructor:
            if type(other) is tuple and len(other) == 2 and cnp.PyArray_Check(other[0]):
                return size_of(other[0])
            return size_of(other) if cnp.PyArray_Check(other) else -1
        cdef double entries = stored(args[0])
        if not cnp.PyArray_Check(other):
            return entries + stored(other) if isinstance(other, self.sparse_types) else entries
        if not self.is_product:
            return entries
        cdef cnp.ndarray dense = other
        if dense.ndim == 1 and self.gathers:
            return entries  # The handler has a short way, in foreign_csr.pyx.
        if dense.ndim == 2:
            entries *= min(dense.shape[0], dense.shape[1])
        return entries / products_per_entry

    cdef bint is_inherited(self, kind, tuple args) except -1:
        """Whether a subclass leaves this product with a dense array to SciPy's own code."""
        if not self.is_product or len(args) != 2 or not cnp.PyArray_Check(args[1]):
            return False
        for base in kind.__mro__:
            if not issubclass(self.owner, base):
                for name in vars(base).keys() - UNUSED_IN_PRODUCTS:
                    if name == "__getattr__" or hasattr(self.owner, name):
                        return False
        return True
