"""The one error that the exporter raises."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class ExportError(ValueError):
    """The model or an argument cannot be exported faithfully. Nothing was written."""


@contextmanager
def about(subject: str, advice: str = "") -> Iterator[None]:
    """Says what an error is about."""
    try:
        yield
    except ExportError as error:
        raise ExportError(f"{subject}: {error}{advice}") from None
