"""Fits what a convention wrote to the parameters that one function declares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from attnparity.conventions.stated import is_off
from attnparity.conventions.writing.case import REQUIRED, Case, DefaultScale

_PLAIN = (int, float, str, tuple)


def _is_same(value: object, other: object) -> bool:
    return isinstance(value, _PLAIN) and isinstance(other, _PLAIN) and value == other


def _means(default: object, off: object) -> bool:
    """Whether a function's own default is as good as the library's."""
    if default is None or _is_same(default, (None, None)):
        return True
    return _is_same(default, off) or (off is None and is_off(default))


def _off(name: str, value: object, defaults: Mapping[str, Any]) -> object:
    return float(value) if isinstance(value, DefaultScale) else defaults.get(name)


def turned_on(written: Mapping[str, Any], defaults: Mapping[str, Any]) -> set[str]:
    return {name for name, x in written.items() if not (x is None or _is_same(x, _off(name, x, defaults)))}


def keywords_from(written: Mapping[str, Any], case: Case, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """What the case does not need is left to the function's default, which is then tested too, unless that is on.

    Raises NotImplementedError if the case needs a keyword that the function does not declare.
    """
    keywords = {name: defaults.get(name) for name, default in case.declared.items() if default is REQUIRED}
    needed = turned_on(written, defaults)
    for name, value in written.items():
        off = _off(name, value, defaults)
        if name in needed:
            keywords[case.keyword("this case", name)] = value
        elif name in case.declared and not _means(case.declared[name], off):
            keywords[name] = off
    return keywords


def tensors_in(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """With a BlockMask's fields in its place."""
    block_mask = keywords.get("block_mask")
    fields = {} if block_mask is None else vars(block_mask)
    return {**keywords, **{f"block_mask.{name}": value for name, value in fields.items()}}
