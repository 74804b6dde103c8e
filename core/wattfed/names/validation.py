"""This module defines the base class for user settings, and field types that several pydantic models use."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, model_validator


class StrictModel(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A `StrictModel` holds user settings. It rejects unknown fields, NaN, infinity and booleans given as numbers."""

    @model_validator(mode="before")
    @classmethod
    def _switches_are_not_numbers(cls, given: Any) -> Any:
        for name, field in cls.model_fields.items() if isinstance(given, dict) else ():
            is_switch = field.annotation is bool or field.annotation == bool | None
            if given.get(name) is not None and isinstance(given[name], bool) != is_switch:
                raise ValueError(f"{name} {'must' if is_switch else 'cannot'} be true or false")
        return given


def _check_printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"{text[:40]!r} has characters that cannot be printed")
    return text


BoundedFloat = Annotated[float, Field(ge=0, le=1e30)]
"""This is a sum or an error that an agent reports. The bound keeps sums and ratios of many of them finite."""
Printable = Annotated[str, AfterValidator(_check_printable)]
