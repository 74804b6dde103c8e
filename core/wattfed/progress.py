"""This module lets long-running work report its progress and be cancelled, whoever the caller is."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

Progress = Callable[[str, int, int], None]
"""A progress callback receives the name of the activity, the amount done and the total amount."""


def silent(activity: str, done: int, total: int) -> None:
    """Reports nothing. This is the default progress callback."""


class _Countable[T](Iterable[T], Sized, Protocol): ...


def with_progress[T](items: _Countable[T], activity: str, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items, start=1):
        yield item
        progress(activity, done, len(items))


_is_cancelled = ContextVar[Callable[[], bool]]("is_cancelled", default=lambda: False)


class CancelledError(Exception):
    """The caller has cancelled the work."""


@contextmanager
def cancellable(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    token = _is_cancelled.set(is_cancelled)
    try:
        check_cancelled()
        yield
    finally:
        _is_cancelled.reset(token)


def check_cancelled() -> None:
    if _is_cancelled.get()():
        raise CancelledError
