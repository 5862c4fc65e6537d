"""The exporter's errors, and where in the user's code they happened."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import walk_stack, walk_tb
from types import FrameType, UnionType


class ExportError(ValueError):
    """The model or an argument cannot be exported faithfully. Nothing was written."""


def check_kind(name: str, value: object, kind: type | UnionType, expected: str) -> None:
    if not isinstance(value, kind):
        raise ExportError(f"{name} must be {expected}, got {type(value).__name__}")


@contextmanager
def about(subject: str, advice: str = "") -> Iterator[None]:
    """Says what an error is about."""
    try:
        yield
    except ExportError as error:
        raise ExportError(f"{subject}: {error}{advice}") from None


class UnsupportedError(Exception):
    """Why an operator has no graph. The tracer adds which operator it is, and where."""


_LIBRARIES = {"torch", __name__.partition(".")[0], *sys.stdlib_module_names}


@dataclass(frozen=True)
class Location:
    line: str  # As file:number.
    module: str

    def refusal(self, what: object, reason: str) -> ExportError:
        return ExportError(f"{self.line}: cannot export {what} in {self.module}: {reason}")


def _users_line(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    for frame, number in frames:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            return f"{frame.f_code.co_filename}:{number}"
    return None


def current_line() -> str:
    return _users_line(walk_stack(sys._getframe())) or "<unknown>"


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Turns an error in the user's code into an ExportError."""
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        line = _users_line(reversed(list(walk_tb(error.__traceback__)))) or current_line()
        raise ExportError(f"{line}: {message}: {type(error).__name__}: {error}") from error


def line_of_function(function: object) -> str:
    code = getattr(function, "__code__", None)
    is_users = code and str(function.__module__).partition(".")[0] not in _LIBRARIES
    return f"{code.co_filename}:{code.co_firstlineno}" if is_users else current_line()


def current_location(paths: Mapping[int, str]) -> Location:
    """`paths` has each module's path, by its id."""
    owners = (frame.f_locals.get("self") for frame, _ in walk_stack(sys._getframe()))
    module = next((owner for owner in owners if id(owner) in paths), None)
    path = paths.get(id(module))
    return Location(current_line(), f"module {path!r} ({type(module).__name__})" if path else "the model's forward")
