"""Queries on users and their tokens."""

from uuid import uuid4

from sqlalchemy import Connection, bindparam
from sqlalchemy.exc import IntegrityError

from sika.errors import ConflictError, NotFoundError
from sika.storage.records import User, now
from sika.storage.rows import columns_of, first_as, select_as
from sika.storage.tables import tokens, users

_USERS = select_as(User, users)
_BY_ID = _USERS.where(users.c.user_id == bindparam("id"))
_BY_TOKEN = _USERS.join(tokens).where(tokens.c.digest == bindparam("digest"))


def add(db: Connection, user: User, password_hash: str) -> None:
    try:
        db.execute(users.insert(), {**columns_of(user), "password_hash": password_hash, "created_at": now()})
    except IntegrityError:
        raise ConflictError(f"There is already a user with the email {user.email}.") from None


def get(db: Connection, user_id: str) -> User:
    if user := first_as(User, db.execute(_BY_ID, {"id": user_id})):
        return user
    raise NotFoundError("User", user_id)


def exist(db: Connection) -> bool:
    return db.execute(_USERS.limit(1)).first() is not None


def add_token(db: Connection, email: str, digest: str) -> None:
    user = first_as(User, db.execute(_USERS.where(users.c.email == email)))
    if user is None:
        raise NotFoundError("User", email)
    row = {"token_id": str(uuid4()), "owner_id": user.user_id, "digest": digest, "created_at": now()}
    db.execute(tokens.insert(), row)


def by_token(db: Connection, digest: str) -> User | None:
    return first_as(User, db.execute(_BY_TOKEN, {"digest": digest}))
