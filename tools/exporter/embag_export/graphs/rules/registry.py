"""The rules, by the name of their operator.

A `rule` is given the tracer, the operator's real result and its arguments. It returns a Value, or a traced tensor that
has the same values, or NotImplemented. A `spelling` is given only the arguments, and computes the result with simpler
operators.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

NO_GRAPH = "embag has no such operator"
RULES: dict[str, Callable[..., Any]] = {}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def rule(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def spelling(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        rule(*names)(lambda tracer, _result, *args, **kwargs: tracer.retrace(function, *args, **kwargs))
        return function

    return register


def spellings(functions: dict[str, Callable[..., Any]]) -> None:
    for name, function in functions.items():
        spelling(name)(function)
