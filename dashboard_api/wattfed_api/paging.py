"""This module implements cursor pagination for the routes that return lists."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Depends, Query
from pydantic import BaseModel, Field

from wattfed.errors import SettingsError

_BAD_CURSOR = "cursor: pass the `next` of the page before, unchanged."


class Listing[T](BaseModel):
    items: list[T]
    next: str | None = Field(description="Pass it as `cursor` for the rest. Null on the last page.")


def cursor_after(key: object) -> str:
    return base64.urlsafe_b64encode(str(key).encode()).decode().rstrip("=")


@dataclass(frozen=True)
class Pagination:
    after: str | None
    limit: int

    @property
    def after_number(self) -> int | None:
        if self.after is not None and not (self.after.isdecimal() and int(self.after) < 2**31):
            raise SettingsError(_BAD_CURSOR)
        return None if self.after is None else int(self.after)

    @property
    def after_time(self) -> datetime | None:
        try:
            return None if self.after is None else datetime.fromisoformat(self.after)
        except ValueError as error:
            raise SettingsError(_BAD_CURSOR) from error

    def listing[T](self, items: list[T], key: Callable[[T], object]) -> Listing[T]:
        """Returns one page of `items`. Fetch `limit + 1` of them: the extra one shows that another page follows."""
        more = len(items) > self.limit
        return Listing(items=items[: self.limit], next=cursor_after(key(items[self.limit - 1])) if more else None)


async def _pagination(
    cursor: Annotated[str | None, Query(max_length=1024)] = None, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> Pagination:
    try:
        after = base64.urlsafe_b64decode(cursor + "==").decode() if cursor else None
    except ValueError as error:
        raise SettingsError(_BAD_CURSOR) from error
    if after is not None and not after.isprintable():
        raise SettingsError(_BAD_CURSOR)
    return Pagination(after, limit)


Paged = Annotated[Pagination, Depends(_pagination)]
