"""Queries on logins, attempts at them, and personal tokens. Only a digest of a token is stored."""

import math
from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, select

from sika.errors import LimitError, NotFoundError
from sika.storage.records import Token, TokenKind, User, now
from sika.storage.sql import all_as, columns_of, lock_table, select_as
from sika.storage.tables import login_attempts, tokens, users

MAX_PERSONAL = 200

_HOLDER = (
    select_as(User, users)
    .add_columns(tokens.c.expires_at)
    .join(tokens)
    .where(tokens.c.digest == bindparam("digest"))
)
_IS_LOGIN = tokens.c.kind == TokenKind.LOGIN
_WINDOW = timedelta(minutes=5)
# The wider two are higher, so that one person's slips do not lock out an office, nor a stranger the owner.
_PER_PAIR, _PER_ADDRESS, _PER_ACCOUNT = 5, 30, 50


def add(db: Connection, token: Token, digest: str) -> None:
    if token.kind is TokenKind.PERSONAL and len(personal(db, token.owner_id)) >= MAX_PERSONAL:
        raise LimitError(f"A user can have {MAX_PERSONAL} tokens. Revoke one first.").coded(
            "too_many_tokens", limit=MAX_PERSONAL
        )
    db.execute(
        tokens.delete().where(tokens.c.owner_id == token.owner_id, _IS_LOGIN, tokens.c.expires_at < now())
    )
    db.execute(tokens.insert(), columns_of(token) | {"digest": digest})


def holder(db: Connection, digest: str) -> tuple[User, datetime | None] | None:
    """Finds a token's user, and when it expires."""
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


def revoke_all_personal(db: Connection, owner_id: str) -> int:
    return db.execute(tokens.delete().where(tokens.c.owner_id == owner_id, ~_IS_LOGIN)).rowcount


def end_login(db: Connection, digest: str) -> str | None:
    """Deletes a login, and returns whose it was."""
    ended = tokens.delete().where(tokens.c.digest == digest, _IS_LOGIN).returning(tokens.c.owner_id)
    owner_id: str | None = db.scalar(ended)
    return owner_id


def end_all_logins(db: Connection, owner_id: str) -> None:
    db.execute(tokens.delete().where(tokens.c.owner_id == owner_id, _IS_LOGIN))


def begin_attempt(db: Connection, account: str, address: str) -> None:
    """Counts an attempt as failed from its start, so that a burst gains nothing. Raises past a limit."""
    lock_table(db, login_attempts)
    made_at = login_attempts.c.created_at
    db.execute(login_attempts.delete().where(made_at < now() - _WINDOW))
    same_account, same_address = login_attempts.c.account == account, login_attempts.c.address == address
    for alike, limit in (
        (same_account & same_address, _PER_PAIR),
        (same_address, _PER_ADDRESS),
        (same_account, _PER_ACCOUNT),
    ):
        if oldest := db.scalar(
            select(made_at).where(alike).order_by(made_at.desc()).offset(limit - 1).limit(1)
        ):
            seconds = math.ceil((oldest + _WINDOW - now()).total_seconds())
            raise LimitError(
                f"Too many attempts. Try again in {seconds} seconds.", retry_after=seconds
            ).coded("too_many_attempts", seconds=seconds)
    db.execute(login_attempts.insert(), {"account": account, "address": address, "created_at": now()})


def forgive_attempts(db: Connection, account: str, address: str | None = None) -> None:
    forgiven = login_attempts.delete().where(login_attempts.c.account == account)
    db.execute(forgiven.where(login_attempts.c.address == address) if address else forgiven)
