"""This module defines the invitation, one string that holds everything a new agent needs in order to enroll."""

import base64
import zlib

from pydantic import BaseModel

from wattfed.errors import SettingsError

_PREFIX = "wattfed1."
_MAX_BYTES = 1 << 16


class Invitation(BaseModel, frozen=True):
    coordinator: str
    api_url: str
    authority: str
    """This is the CA's certificate, in PEM."""
    secret: str
    household: str | None = None
    """If the agent may write only one household, this is its id. Readings files without an id use it."""

    def encode(self) -> str:
        packed = zlib.compress(self.model_dump_json(exclude_none=True).encode())
        return _PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> Invitation:
        try:
            packed = base64.urlsafe_b64decode("".join(text.split()).removeprefix(_PREFIX) + "==")
            return cls.model_validate_json(zlib.decompressobj().decompress(packed, _MAX_BYTES))
        except (ValueError, zlib.error) as error:
            raise SettingsError(
                f"That is not a whole invitation. Copy all that `wattfed invite` printed, from {_PREFIX} on."
            ) from error
