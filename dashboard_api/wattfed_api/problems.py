"""Every error as an RFC 9457 problem."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from wattfed import errors
from wattfed.store.database import DatabaseError

log = structlog.get_logger()
MEDIA_TYPE = "application/problem+json"

_STATUSES: dict[type[errors.WattfedError], int] = {
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.ErasedError: 410,
    errors.SettingsError: 422,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


RESPONSES: dict[int | str, dict[str, Any]] = {
    codes: {"description": meaning, "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    for codes, meaning in {"4XX": "Refused; `detail` says why.", "5XX": "Try again later."}.items()
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(body.model_dump_json(), status, {**challenge, **(headers or {})}, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    @app.exception_handler(errors.WattfedError)
    async def refused(_: Request, error: errors.WattfedError) -> Response:
        if status := _STATUSES.get(type(error)):
            return problem(status, str(error))
        log.error("request failed", reason=str(error))
        if isinstance(error, DatabaseError):
            return problem(503, "The database cannot be used just now.", {"Retry-After": "5"})
        return problem(500, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return problem(422, errors.explain(error))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, error.headers)
