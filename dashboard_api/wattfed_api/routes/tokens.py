"""Tokens for people and programs."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from wattfed.store import tokens
from wattfed.store.tokens import NewToken, Token
from wattfed.vocabulary import Name
from wattfed_api.access import OPERATOR, Id, Store
from wattfed_api.paging import Listing, Paged

router = APIRouter(prefix="/v1/tokens", tags=["tokens"], dependencies=OPERATOR)


class TokenRequest(BaseModel, extra="forbid"):
    household: Name | None = Field(description="The one household that it may read, or null for an operator's token.")


@router.get("")
def list_tokens(database: Store, window: Paged) -> Listing[Token]:
    with database.read() as connection:
        return window.listing(tokens.listed(connection, window.after, window.limit + 1), lambda token: token.id)


@router.post("", status_code=201)
def issue_token(database: Store, request: TokenRequest) -> NewToken:
    with database.write() as connection:
        return tokens.issue(connection, request.household)


@router.delete("/{id}", status_code=204)
def revoke_token(database: Store, id: Id) -> None:
    with database.write() as connection:
        tokens.revoke(connection, id)
