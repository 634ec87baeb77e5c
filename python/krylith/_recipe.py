"""Pickles and copies, which hold an object's inputs and repeat its set-up."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from ._arrays import on_host
from ._operators import as_operand, has_entries

_ARRAYS = ("null_space", "near_null", "coordinates", "fields", "block_sizes")
_MATRICES = ("M", "gradient")


def _snapshot(name: str, value: Any) -> Any:
    if name in _ARRAYS:
        return on_host(value).copy()
    if name in _MATRICES:
        return as_operand(value, name).copy() if has_entries(value) else value
    return _plain(value)


def _plain(option: Any) -> Any:
    if isinstance(option, Mapping):
        return {key: _plain(value) for key, value in option.items()}
    return [_plain(item) for item in option] if isinstance(option, list | tuple) else option


def kept_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """As they are now, whatever the caller does to them later. The library itself holds `pc_matrix`."""
    return {
        name: value if isinstance(value, str | int | float) else _snapshot(name, value)
        for name, value in settings.items()
        if value is not None and name != "pc_matrix"
    }


class Rebuilt:
    """An object that is pickled and copied as its present matrix and its settings. A copy is independent of it."""

    _settings: dict[str, Any]
    _OWN: tuple[str, ...]
    """The attributes that `_build` sets."""

    def _build(self, A: Any, settings: dict[str, Any]) -> None:
        raise NotImplementedError

    def _inputs(self) -> tuple[Any, dict[str, Any]]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        A, settings = self._inputs()
        others = {name: value for name, value in vars(self).items() if name not in self._OWN}
        return {"A": A, "settings": settings, "attributes": others}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._build(state["A"], state["settings"])
        vars(self).update(state["attributes"])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Not every communicator can be copied, and none needs to be.
        comm = self._settings.get("comm")
        memo.setdefault(id(comm), comm)
        other = memo[id(self)] = type(self).__new__(type(self))
        other.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return other
