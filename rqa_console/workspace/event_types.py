"""Checking a stored event's values against its class. pydantic takes longer to load than all the rest of `rqa ls`."""

import math
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

Check = Callable[[Any], bool]

_PLAIN: dict[Any, Check] = {
    int: lambda value: type(value) is int and abs(value) < 1 << 62,
    float: lambda value: (type(value) is float and math.isfinite(value)) or _PLAIN[int](value),
}


@cache
def field_checks(kind: type) -> dict[str, Check]:
    return {name: _check_for(hint) for name, hint in get_type_hints(kind).items()}


def _check_for(hint: Any) -> Check:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return lambda value: value in arguments
    if is_typeddict(hint):
        fields, required = field_checks(hint).items(), hint.__required_keys__
        return lambda value: (
            type(value) is dict and all(fits(value[k]) if k in value else k not in required for k, fits in fields)
        )
    inner = list(map(_check_for, arguments))
    if origin in (Union, UnionType):
        return lambda value: any(fits(value) for fits in inner)
    if origin in (list, dict):
        return lambda value: type(value) is origin and all(map(inner[-1], value.values() if origin is dict else value))
    return _PLAIN.get(hint) or (lambda value: type(value) is hint)
