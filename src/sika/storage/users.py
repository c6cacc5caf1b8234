"""Queries on users."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, bindparam, or_, select
from sqlalchemy.exc import IntegrityError

from sika.errors import AuthError, ConflictError, NotFoundError
from sika.storage import usage
from sika.storage.records import SOLE_USER, User
from sika.storage.sql import all_as, columns_of, first_as, lock_table, select_as
from sika.storage.tables import assistants, users

_USERS = select_as(User, users).order_by(users.c.created_at)
_BY_ID = _USERS.where(users.c.user_id == bindparam("id"))
_ADMINS = _USERS.where(
    users.c.is_admin,
    ~users.c.is_disabled,
    or_(users.c.password_hash.is_not(None), users.c.outside_identity.is_not(None)),
)


def add(db: Connection, user: User, password_hash: str | None, outside_identity: str | None = None) -> User:
    row = columns_of(user) | {"password_hash": password_hash, "outside_identity": outside_identity}
    try:
        db.execute(users.insert(), row)
    except IntegrityError:
        raise _taken(user.email) from None
    return user


def add_or_take_over(db: Connection, user: User, password_hash: str | None) -> User:
    """Adds a user. The first admin with a password takes over the stand-in, with what it made."""
    if user.is_admin and password_hash:
        lock_table(db, users)
        if not first_admin(db) and _stand_in(db):
            return update(db, SOLE_USER, email=user.email, password_hash=password_hash)
    return add(db, user, password_hash)


def add_first_admin(db: Connection, user: User, password_hash: str) -> User:
    lock_table(db, users)
    require_no_admin(db)
    return add_or_take_over(db, user, password_hash)


def sole_user(db: Connection) -> User:
    """Finds who acts with no authentication: the first admin, or a stand-in made before there was one."""
    return (
        _stand_in(db)
        or first_admin(db)
        or add(db, User(SOLE_USER, f"{SOLE_USER}@localhost", is_admin=True), None)
    )


def _stand_in(db: Connection) -> User | None:
    user = first_as(User, db.execute(_BY_ID, {"id": SOLE_USER}))
    return user if user and user.is_admin and not user.is_disabled else None


def first_admin(db: Connection) -> User | None:
    """Finds the earliest admin who can log in."""
    return first_as(User, db.execute(_ADMINS))


def require_no_admin(db: Connection) -> None:
    if first_admin(db):
        raise AuthError("system_already_initialized", "The first admin exists already. Log in instead.")


def require_set_up(db: Connection) -> None:
    if not first_admin(db):
        raise AuthError(
            "setup_required", "There is no admin yet. Open the /setup link that the server printed."
        )


def get(db: Connection, user_id: str) -> User:
    if user := first_as(User, db.execute(_BY_ID, {"id": user_id})):
        return user
    raise NotFoundError("User", user_id)


def everyone(db: Connection) -> list[User]:
    return all_as(User, db.execute(_USERS))


def by_email(db: Connection, email: str) -> User | None:
    return first_as(User, db.execute(_USERS.where(users.c.email == email)))


def by_outside_identity(db: Connection, identity: str) -> User | None:
    return first_as(User, db.execute(_USERS.where(users.c.outside_identity == identity)))


def awaiting_sign_on(db: Connection, email: str, provider: str) -> User | None:
    """An account that an admin added for this provider, and that nobody has signed on to yet."""
    query = _USERS.where(
        users.c.email == email, users.c.oauth_provider == provider, users.c.outside_identity.is_(None)
    )
    return first_as(User, db.execute(query))


def password_hash_of(db: Connection, user_id: str) -> str | None:
    found: str | None = db.scalar(select(users.c.password_hash).where(users.c.user_id == user_id))
    return found


def update(db: Connection, user_id: str, **changes: Any) -> User:
    user = get(db, user_id)
    if changes.get("is_admin") is False or changes.get("is_disabled"):
        lock_table(db, users)
        others = db.execute(_ADMINS.where(users.c.user_id != user_id)).first()
        if user.is_admin and not user.is_disabled and not others:
            raise ConflictError(f"{user.email} is the last admin. Promote someone else first.").coded(
                "last_admin"
            )
    try:
        if changes:
            db.execute(users.update().where(users.c.user_id == user_id).values(changes))
    except IntegrityError:
        raise _taken(changes["email"]) from None
    return replace(user, **{name: value for name, value in changes.items() if hasattr(user, name)})


def delete(db: Connection, user_id: str) -> None:
    """Deletes a user, whose threads have to be gone."""
    usage.keep_email(db, user_id)
    db.execute(assistants.delete().where(assistants.c.owner_id == user_id))
    try:
        db.execute(users.delete().where(users.c.user_id == user_id))
    except IntegrityError:
        raise ConflictError("Not all of the user's threads are gone yet. Delete them again.").coded(
            "user_has_threads"
        ) from None


def _taken(email: str) -> AuthError:
    return AuthError("email_already_exists", f"There is already a user with the email {email}.")
