"""This module opens a signed-in connection to Home Assistant's WebSocket API, and sends commands over it."""

import json
import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

from pydantic import BaseModel, HttpUrl, SecretStr, TypeAdapter, ValidationError
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from wattfed.errors import UnauthenticatedError, WattfedError, explain

_CONNECT_S, _REPLY_S = 10, 60
# One statistic's whole history comes in one message, at under 1 MB a year.
_MAX_REPLY_BYTES = 64 * 2**20
# At `debug` level, websockets logs every frame, including the one with the token.
_SILENT = logging.Logger("websockets", logging.CRITICAL)
_NEW_TOKEN = "Make a long-lived access token in an administrator's profile, under Security."


class UnavailableError(WattfedError):
    """Home Assistant is down, still starting, or did not do as it was asked."""


class TokenRefusedError(UnauthenticatedError):
    """The login failed, which Home Assistant counts against this host."""


class CommandError(UnavailableError):
    def __init__(self, command: str, code: str, message: str) -> None:
        super().__init__(f"it answered {command} with {code}: {message[:200]}")
        self.code = code


class Config(BaseModel):
    state: str
    time_zone: str
    latitude: float
    longitude: float


class _User(BaseModel):
    is_admin: bool


class _Failure(BaseModel):
    code: str = "no result"
    message: str = ""


class _Message(BaseModel):
    type: str
    success: bool = False
    result: Any = None
    error: _Failure = _Failure()


class Session:
    def __init__(self, connection: ClientConnection, address: HttpUrl, token: SecretStr) -> None:
        self._connection, self._ids = connection, count(1)
        if self._exchange(None).type != "auth_required":
            raise UnavailableError("what answers there is not Home Assistant")
        if self._exchange({"type": "auth", "access_token": token.get_secret_value()}).type != "auth_ok":
            raise TokenRefusedError(f"Home Assistant at {address} refused the token. {_NEW_TOKEN}")
        self.config = self.call("get_config", Config)
        if self.config.state != "RUNNING":
            raise UnavailableError("it is starting or stopping")
        if not self.call("auth/current_user", _User).is_admin:
            raise UnauthenticatedError(
                f"Home Assistant at {address} lets only administrators write statistics, "
                f"and the token's user is not one. {_NEW_TOKEN}"
            )

    def call[T](self, command: str, result_type: type[T], **fields: object) -> T:
        reply = self._exchange({"id": next(self._ids), "type": command, **fields})
        if not reply.success:
            raise CommandError(command, reply.error.code, reply.error.message)
        try:
            return TypeAdapter(result_type).validate_python(reply.result)
        except ValidationError as error:
            raise UnavailableError(f"its answer to {command} is not understood ({explain(error)})") from error

    def change(self, command: str, fields: dict[str, Any], older: dict[str, Any]) -> None:
        """Sends `fields`, or else `older`, their form in older releases, since each release rejects unknown keys."""
        try:
            self.call(command, object, **fields)
        except CommandError as error:
            if error.code != "invalid_format" or older == fields:
                raise
            self.call(command, object, **older)

    def _exchange(self, message: dict[str, object] | None) -> _Message:
        with _as_unavailable():
            if message:
                self._connection.send(json.dumps(message))
            return _Message.model_validate_json(self._connection.recv(_REPLY_S))


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except ValidationError:
        raise UnavailableError("what answers there is not Home Assistant") from None
    except (OSError, ValueError, WebSocketException) as error:
        raise UnavailableError(str(error) or type(error).__name__) from error


@contextmanager
def signed_in(address: HttpUrl, token: SecretStr) -> Iterator[Session]:
    """Opens a session on its own socket, so that no proxy or redirect can take the token to another address."""
    uri = f"ws{str(address).removeprefix('http').rstrip('/')}/api/websocket"
    with ExitStack() as stack:
        with _as_unavailable():
            sock = stack.enter_context(
                socket.create_connection((str(address.host).strip("[]"), address.port), _CONNECT_S)
            )
            sock.settimeout(None)
            connection = stack.enter_context(
                connect(uri, sock=sock, open_timeout=_CONNECT_S, max_size=_MAX_REPLY_BYTES, logger=_SILENT)
            )
        yield Session(connection, address, token)
