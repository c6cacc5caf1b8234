"""Queries on logins and personal tokens. Only a digest of each is stored."""

from datetime import datetime

from sqlalchemy import Connection, bindparam

from sika.errors import LimitError, NotFoundError
from sika.storage.records import Token, TokenKind, User, now
from sika.storage.sql import all_as, columns_of, select_as
from sika.storage.tables import tokens, users

MAX_PERSONAL = 200

_HOLDER = (
    select_as(User, users)
    .add_columns(tokens.c.expires_at)
    .join(tokens)
    .where(tokens.c.digest == bindparam("digest"))
)
_IS_LOGIN = tokens.c.kind == TokenKind.LOGIN


def add(db: Connection, token: Token, digest: str) -> None:
    if token.kind is TokenKind.PERSONAL and len(personal(db, token.owner_id)) >= MAX_PERSONAL:
        raise LimitError(f"A user can have {MAX_PERSONAL} tokens. Revoke one first.")
    db.execute(
        tokens.delete().where(tokens.c.owner_id == token.owner_id, _IS_LOGIN, tokens.c.expires_at < now())
    )
    db.execute(tokens.insert(), columns_of(token) | {"digest": digest})


def holder(db: Connection, digest: str) -> tuple[User, datetime | None] | None:
    """The token's user, and when it expires."""
    row = db.execute(_HOLDER, {"digest": digest}).first()
    return (User(*row[:-1]), row[-1]) if row else None


def personal(db: Connection, owner_id: str) -> list[Token]:
    query = select_as(Token, tokens).where(tokens.c.owner_id == owner_id, ~_IS_LOGIN)
    return all_as(Token, db.execute(query.order_by(tokens.c.created_at)))


def revoke(db: Connection, owner_id: str, token_id: str) -> None:
    if not db.execute(
        tokens.delete().where(tokens.c.owner_id == owner_id, tokens.c.token_id == token_id)
    ).rowcount:
        raise NotFoundError("Token", token_id)


def end_login(db: Connection, digest: str) -> str | None:
    """Returns whose it was."""
    ended = tokens.delete().where(tokens.c.digest == digest, _IS_LOGIN).returning(tokens.c.owner_id)
    owner_id: str | None = db.scalar(ended)
    return owner_id


def end_all_logins(db: Connection, owner_id: str) -> None:
    db.execute(tokens.delete().where(tokens.c.owner_id == owner_id, _IS_LOGIN))
