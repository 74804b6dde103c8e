"""How long work reports itself, without the library knowing about terminals."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Protocol, TypeVar

T = TypeVar("T", covariant=True)

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""


def silent(activity: str, done: int, total: int) -> None:
    """The default: report nothing."""


class _Countable(Iterable[T], Sized, Protocol[T]): ...


def counted(items: _Countable[T], activity: str, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items, start=1):
        yield item
        progress(activity, done, len(items))
