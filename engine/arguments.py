"""Turning a wrong argument to a public method into an InputError, where it would be a TypeError far from its cause."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, wraps
from numbers import Integral, Real
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from engine.errors import InputError

C = TypeVar("C", bound=type)
# What an annotation takes, and what a message calls that. Other annotations are left to the method.
_KINDS: dict[object, tuple[type | tuple[type, ...], str]] = {
    str: (str, "a text"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    Path: (PurePath, "a path"),
    Mapping: (Mapping, "a dict"),
    NoneType: (NoneType, "None"),
}


def with_checked_arguments(owner: C) -> C:
    for name, method in list(vars(owner).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(owner, name, _checked(owner.__name__ if name == "__init__" else name, method))
    return owner


def _checked(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    signature = cache(lambda: inspect.signature(method))

    @wraps(method)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        try:
            given = signature().bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise InputError(f"{name}() was called wrongly: {error}.") from None
        for key, value in given.items():
            parameter = signature().parameters[key]
            parts = get_args(wanted) if isinstance(wanted := parameter.annotation, UnionType) else [wanted]
            kinds = [_KINDS.get(get_origin(part) or part) for part in parts]
            is_plain = None not in kinds and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if is_plain and not any(isinstance(value, kind[0]) for kind in kinds if kind):
                words = " or ".join(kind[1] for kind in kinds if kind)
                raise InputError(f"In {name}(), {key} cannot be {value!r:.60}: give {words}.")
        return method(*arguments, **keywords)

    return checked
