"""The rules, by the name of their operator. One that has none is left to PyTorch's decomposition of it.

A `rule` is given the trace, the operator's real result and its arguments. It returns a Value, or a traced tensor that
has the same values, or NotImplemented. A `decomposition` is given only the arguments, and computes the result with
simpler operators. It is written here only if PyTorch has none, or if PyTorch's makes a larger graph.

Two more kinds run instead of the real call, whose result has sizes that depend on the inputs. Each is given the trace
and the arguments. A `substitute` is for an operator, and may return NotImplemented. A `torch_function` is for one of
PyTorch's functions, before that turns into operators.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

NO_GRAPH = "embag has no such operator"
RULES: dict[str, Callable[..., Any]] = {}
SUBSTITUTES: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _registering(table: dict[Any, Callable[..., Any]], *keys: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        table.update(dict.fromkeys(keys, function))
        return function

    return register


rule, substitute, torch_function = (partial(_registering, table) for table in (RULES, SUBSTITUTES, FUNCTIONS))


def decomposition(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        rule(*names)(lambda trace, _result, *args, **kwargs: trace.retrace(function, *args, **kwargs))
        return function

    return register


def decompositions(functions: dict[str, Callable[..., Any]]) -> None:
    for name, function in functions.items():
        decomposition(name)(function)
