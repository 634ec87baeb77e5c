"""The `options` keyword."""

import functools
import tomllib
from collections.abc import Mapping
from typing import Any

from ._errors import InvalidInputError


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> dict[str, Any]:
    return tomllib.loads(text.lstrip("\ufeff"))


def as_table(options: str | Mapping[str, Any]) -> dict[str, Any]:
    """For the native module, which does not change it."""
    try:
        return _parsed(options) if isinstance(options, str) else dict(options or {})
    except (TypeError, ValueError) as cause:
        raise InvalidInputError(f"options must be TOML text or a mapping: {cause}") from None
