"""What DOK and LIL share: subscripts that cost no more than what they select."""

from __future__ import annotations

from typing import Any

from sptensor._arrays.converted import builder_layouts
from sptensor._arrays.converted.base import _converted_array
from sptensor._arrays.gate import wrap_result
from sptensor._arrays.holder import unwrap
from sptensor._core.builders import get_item, set_item
from sptensor._core.storage import Storage
from sptensor._ops.indexing import setitem
from sptensor._ops.indexing.parse import Subscript, as_subscript


class _builder_array(_converted_array):
    __slots__ = ()

    __getitem__ = get_item
    __setitem__ = set_item

    def _subscript(self, function: str, key: Any) -> Subscript:
        keys = key if isinstance(key, tuple) else (key,)
        return as_subscript(function, tuple(map(unwrap, keys)), self.shape)

    def _select(self, key: Any) -> Any:
        function = "__getitem__"
        result = builder_layouts.select(function, self._layout, self._subscript(function, key))
        if isinstance(result, Storage) and len(result.shape) == self.ndim:
            return self._like(function, result)
        return wrap_result(result)

    def _assign(self, key: Any, value: Any) -> None:
        function = "__setitem__"
        subscript = self._subscript(function, key)
        assigned = setitem.as_assigned(function, "argument #2 'value'", unwrap(value), self.dtype)
        layout = self._layout
        if (result := builder_layouts.assign(function, layout, subscript, assigned)) is not layout:
            self._layout = result
