"""Checking the arguments of the public Python API.

A wrong argument becomes an InputError at the call, instead of a TypeError far from its cause.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, wraps
from numbers import Integral, Real
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from engine.errors import InputError

C = TypeVar("C", bound=type)
# For each annotation that is checked: the type that it accepts, and what a message calls that type.
_CHECKED_TYPES: dict[object, tuple[type, str]] = {
    str: (str, "a string"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    Path: (PurePath, "a path"),
    Mapping: (Mapping, "a dict"),
    NoneType: (NoneType, "None"),
}


def with_checked_arguments(owner: C) -> C:
    """A class decorator that makes `__init__` and each public method check its arguments against its annotations."""
    for name, method in list(vars(owner).items()):
        if not inspect.isfunction(method):
            continue
        if name == "__init__":
            setattr(owner, name, _add_checks(owner.__name__, method))
        elif not name.startswith("_"):
            setattr(owner, name, _add_checks(name, method))
    return owner


def _add_checks(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method so that it checks its arguments first. `name` is what the messages call it."""

    @cache  # Reading the signature waits for the first call, to keep imports fast.
    def signature() -> inspect.Signature:
        return inspect.signature(method)

    @wraps(method)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        try:
            bound = signature().bind(*arguments, **keywords)
        except TypeError as error:
            raise InputError(f"{name}() was called wrongly: {error}.") from None
        for parameter_name, value in bound.arguments.items():
            _check_argument(name, signature().parameters[parameter_name], value)
        return method(*arguments, **keywords)

    return checked


def _check_argument(method_name: str, parameter: inspect.Parameter, value: object) -> None:
    """Raise an InputError if the value does not fit the parameter's annotation. Only simple annotations are checked."""
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return
    annotation = parameter.annotation
    alternatives = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    descriptions = []
    for alternative in alternatives:
        base_type = get_origin(alternative) or alternative
        if base_type not in _CHECKED_TYPES:
            return
        accepted_type, description = _CHECKED_TYPES[base_type]
        if isinstance(value, accepted_type):
            return
        descriptions.append(description)
    raise InputError(f"In {method_name}(), {parameter.name} cannot be {value!r:.60}: give {' or '.join(descriptions)}.")
