"""This module defines the errors that a user can fix. Each message names the place, the cause and the fix."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from pydantic import BaseModel


class WattfedError(Exception):
    """This is the base class of the errors that the commands print without a traceback."""


class ReadingsError(WattfedError):
    """A readings, households or weather file cannot be parsed or used."""


class SettingsError(WattfedError):
    """The settings of a run or a service are wrong."""


class StateError(WattfedError):
    """A stored model, state file or database cannot be opened or written."""


class NotFoundError(WattfedError):
    """No run, agent, household or token has this name."""


class ConflictError(WattfedError):
    """The request is valid, but conflicts with the current state."""


class ErasedError(WattfedError):
    """The household was erased, and has not been restored."""


class UnauthenticatedError(WattfedError):
    """The token, credential or invitation is missing, unknown, spent or revoked."""


class RevokedError(UnauthenticatedError):
    """An agent that had enrolled has been revoked."""


class ForbiddenError(WattfedError):
    """The caller is authenticated, but is not allowed to make this request."""


class _HasErrors(Protocol):
    def errors(self) -> Sequence[Any]: ...


def explain(error: _HasErrors) -> str:
    """Returns pydantic's first ten errors on one line. Input values are left out, since they may be secrets."""
    findings = (
        (".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")) for item in error.errors()[:10]
    )
    return "; ".join(f"{place}: {message}" if place else message for place, message in findings)


def checked[Checked: BaseModel](kind: type[Checked], values: object, place: str = "") -> Checked:
    """Validates a user's values as the model `kind`, or raises a `SettingsError` that starts with `place`."""
    from pydantic import ValidationError

    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise SettingsError(f"{place}{explain(error)}.") from error


@contextmanager
def without_traceback() -> Iterator[None]:
    try:
        yield
    except* (WattfedError, OSError) as errors:
        print(f"Error: {errors.exceptions[0]}", file=sys.stderr)
        sys.exit(1)
