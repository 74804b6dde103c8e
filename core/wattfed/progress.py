"""How long work reports itself, without the library knowing about terminals."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""


def silent(activity: str, done: int, total: int) -> None:
    """The default: report nothing."""
