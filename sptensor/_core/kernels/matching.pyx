"""Matchings in a bipartite graph, whose two sides are the rows and columns of a CSR matrix."""

from libc.math cimport INFINITY
from libcpp.algorithm cimport pop_heap, push_heap
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from sptensor._core.buffers cimport (
    Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, indices_to_fill, require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.runtime.threads cimport Job, should_stop

cdef enum:
    FREE = -1
    UNSEEN = -1


cdef class HopcroftKarp(Job):
    """A maximum matching. Each phase augments along a maximal set of disjoint shortest paths."""

    cdef Indices indices, indptr, partners, owners
    cdef vector[Py_ssize_t] levels, queue, cursors, path
    cdef Py_ssize_t steps

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t last, row
        while (last := self.find_levels()) != UNSEEN:
            for row in range(self.partners.length):
                if self.levels[row] == 0:
                    self.augment(row, last)

    cdef Py_ssize_t find_levels(self) noexcept nogil:
        """Search breadth first from the free rows. Return the first level with a free column."""
        cdef Py_ssize_t head = 0, tail = 0, row, owner, first, stop, k
        cdef Py_ssize_t* levels = self.levels.data()
        for row in range(self.partners.length):
            levels[row] = UNSEEN
            if self.partners.at(row) == FREE:
                levels[row], self.queue[tail] = 0, row
                tail += 1
        self.steps += self.partners.length
        while head < tail:
            row = self.queue[head]
            head += 1
            first, stop = self.indptr.at(row), self.indptr.at(row + 1)
            if should_stop(self, &self.steps, stop - first):
                break
            for k in range(first, stop):
                owner = self.owners.at(self.indices.at(k))
                if owner == FREE:
                    return levels[row]
                if levels[owner] == UNSEEN:
                    levels[owner], self.queue[tail] = levels[row] + 1, owner
                    tail += 1
        return UNSEEN

    cdef void augment(self, Py_ssize_t row, Py_ssize_t last) noexcept nogil:
        """Search depth first, down the levels. No row is entered twice in a phase."""
        cdef Py_ssize_t depth = 0, column, owner, k
        self.enter(row, 0)
        while depth >= 0 and not should_stop(self, &self.steps, 1):
            row = self.path[depth]
            if depth == last:
                for k in range(self.indptr.at(row), self.indptr.at(row + 1)):
                    if self.owners.at(self.indices.at(k)) == FREE:
                        self.cursors[depth] = k
                        for depth in range(last + 1):
                            column = self.indices.at(self.cursors[depth])
                            self.partners.put(self.path[depth], column)
                            self.owners.put(column, self.path[depth])
                        return
                depth -= 1
            elif self.cursors[depth] == self.indptr.at(row):
                depth -= 1
            else:
                self.cursors[depth] -= 1  # Backward, so that ties go as in SciPy.
                owner = self.owners.at(self.indices.at(self.cursors[depth]))
                if owner != FREE and self.levels[owner] == depth + 1:
                    depth += 1
                    self.enter(owner, depth)

    cdef void enter(self, Py_ssize_t row, Py_ssize_t depth) noexcept nogil:
        self.path[depth], self.cursors[depth] = row, self.indptr.at(row + 1)
        self.levels[row] = UNSEEN


def match(partners, owners, indices, indptr, Py_ssize_t columns):
    """Write each row's column and each column's row in a maximum matching, or -1 for none."""
    cdef HopcroftKarp job = HopcroftKarp.__new__(HopcroftKarp)
    job.partners, job.owners = indices_to_fill(partners), indices_to_fill(owners, columns)
    cdef Py_ssize_t rows = job.partners.length
    job.indices = as_indices(indices)
    job.indptr = as_indptr(indptr, job.indices.length, rows)
    partners.fill(FREE)
    owners.fill(FREE)
    job.levels.resize(rows)
    job.queue.resize(rows)
    job.cursors.resize(rows)
    job.path.resize(rows)
    job.run(1)


cdef struct Node:
    double price, distance
    Py_ssize_t owner  # The row that this column is matched to.
    Py_ssize_t parent, edge  # The row and the entry through which the search came here.


cdef class Assignment(Job):
    """Successive shortest augmenting paths, found by Dijkstra's algorithm on reduced costs.

    An entry's reduced cost is its cost less its column's price. That of a matched entry is always
    the least in its row.
    """

    cdef const double* costs
    cdef Indices indices, indptr, out
    cdef vector[Node] nodes
    cdef vector[Py_ssize_t] matched, reached, nearest
    cdef vector[pair[double, Py_ssize_t]] heap
    cdef Py_ssize_t steps
    cdef bint is_full

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t rows = self.out.length, row
        if rows == <Py_ssize_t>self.nodes.size():  # Otherwise free columns need equal prices.
            self.reduce_columns()
        for row in range(rows):
            if self.matched[row] == FREE and not self.augment(row):
                return
        for row in range(rows):
            self.out.put(row, self.indices.at(self.matched[row]))
        self.is_full = True

    cdef void reduce_columns(self) noexcept nogil:
        """Price each column at its least cost, and match it there if that row is free."""
        cdef Py_ssize_t row, k
        cdef Node* node
        for row in range(self.out.length):
            for k in range(self.indptr.at(row), self.indptr.at(row + 1)):
                node = &self.nodes[self.indices.at(k)]
                if self.costs[k] < (INFINITY if node.parent == FREE else node.price):
                    node.price, node.parent, node.edge = self.costs[k], row, k
        for k in range(self.out.length):
            node = &self.nodes[k]
            if node.parent != FREE and self.matched[node.parent] == FREE:
                node.owner, self.matched[node.parent] = node.parent, node.edge

    cdef bint augment(self, Py_ssize_t start) noexcept nogil:
        """Match one more row. This takes time only for the columns that the search reaches."""
        cdef Node* nodes = self.nodes.data()
        cdef Node* node
        cdef pair[double, Py_ssize_t]* heap = self.heap.data()
        cdef Py_ssize_t row = start, end = FREE, queued = 0, count = 0, first, stop, column, k
        cdef Py_ssize_t head = 0, tail = 0
        cdef double offset = 0, floor = INFINITY, shortest = INFINITY, distance
        for k in range(self.indptr.at(row), self.indptr.at(row + 1)):
            floor = min(floor, self.costs[k] - nodes[self.indices.at(k)].price)
        while True:
            first, stop = self.indptr.at(row), self.indptr.at(row + 1)
            if should_stop(self, &self.steps, stop - first):
                return False
            for k in range(first, stop):
                column = self.indices.at(k)
                node = &nodes[column]
                # The floor keeps rounding from reopening a column that is settled.
                distance = max(self.costs[k] - node.price + offset, floor)
                if distance < shortest and distance < node.distance:
                    if node.distance == INFINITY:
                        self.reached[count] = column
                        count += 1
                    node.distance, node.parent, node.edge = distance, row, k
                    if node.owner == FREE:
                        shortest, end = distance, column
                    elif distance == floor:  # Ties go breadth first, and need no heap.
                        self.nearest[tail] = column
                        tail += 1
                    else:
                        heap[queued].first, heap[queued].second = -distance, column
                        queued += 1
                        push_heap(heap, heap + queued)
            while head == tail and queued and -heap[0].first < shortest:
                floor, column = -heap[0].first, heap[0].second
                pop_heap(heap, heap + queued)
                queued -= 1
                if nodes[column].distance == floor:
                    self.nearest[tail] = column
                    tail += 1
            if head == tail or floor >= shortest:
                break
            node = &nodes[self.nearest[head]]
            head += 1
            row = node.owner
            offset = floor - (self.costs[self.matched[row]] - node.price)
        if end == FREE:
            return False
        for k in range(count):
            node = &nodes[self.reached[k]]
            node.price -= max(shortest - node.distance, 0)
            node.distance = INFINITY
        while True:
            node = &nodes[end]
            k = self.matched[node.parent]
            node.owner, self.matched[node.parent] = node.parent, node.edge
            if k == FREE:
                return True
            end = self.indices.at(k)


def assign(out, costs, indices, indptr, Py_ssize_t columns, prices=None):
    """Write each row's column in a matching of least cost, or return False if a row can have none.

    An infinite cost is no edge. Sums of the others must be finite. Any `prices` gets those of the
    columns, which are the dual solution.
    """
    cdef Assignment job = Assignment.__new__(Assignment)
    job.out, job.indices = indices_to_fill(out), as_indices(indices)
    job.indptr = as_indptr(indptr, job.indices.length, job.out.length)
    job.costs = <const double*>bytes_of(costs, Code.FLOAT64, job.indices.length)
    require(columns >= job.out.length, "no more rows than columns")
    job.nodes.resize(columns, Node(0, INFINITY, FREE, FREE, FREE))
    job.matched.resize(job.out.length, FREE)
    job.reached.resize(columns)
    job.nearest.resize(columns)
    job.heap.resize(job.indices.length)
    job.run(1)
    cdef double* found
    cdef Py_ssize_t column
    if prices is not None:
        found = <double*>bytes_to_fill(prices, Code.FLOAT64, columns)
        for column in range(columns):
            found[column] = job.nodes[column].price
    return job.is_full
