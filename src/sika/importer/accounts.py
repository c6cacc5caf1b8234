"""Imports accounts, each with its role and its password's hash."""

from dataclasses import replace
from functools import partial

from pydantic import BaseModel
from sqlalchemy import Connection

from sika.auth import deerflow_passwords
from sika.auth.accounts import new_user
from sika.errors import NotFoundError
from sika.importer.context import Context
from sika.importer.fields import Text, is_uuid
from sika.importer.report import LeftOutError, Outcome
from sika.storage import imports, users
from sika.storage.records import Json, User


class _Account(BaseModel):
    id: str
    email: str
    password_hash: str | None = None
    system_role: str = "user"
    oauth_provider: Text | None = None


def import_accounts(context: Context) -> None:
    rows = context.source.database.rows("users", "ORDER BY created_at")
    context.emails = {str(row.get("id")): str(row.get("email")) for row in rows}
    for row in context.track(rows, description="accounts"):
        context.report.attempt("accounts", f"Account {row.get('email')}", partial(_import, context, row))


def _import(context: Context, row: Json, notes: list[str]) -> Outcome:
    account, target = _Account.model_validate(row), context.target
    key = f"account {account.id}"
    if (user_id := target.recorded(key)) is not None:
        if target.read(_exists, user_id):
            context.owners[account.id] = user_id
        return Outcome.EARLIER
    user = new_user(account.email, is_admin=account.system_role == "admin")
    if existing := target.read(users.by_email, user.email):
        _require_unclaimed(context, existing)
        notes.append("Sika has this account, which gets the data and keeps its own password and role")
        target.commit(key, value=(user := existing).user_id)
    else:
        user, password_hash = _with_login(context, account, user, notes)
        if not target.is_dry_run:
            user = target.database.write_blocking(_add, key, user, password_hash)
    context.owners[account.id] = user.user_id
    return Outcome.IMPORTED


def _require_unclaimed(context: Context, existing: User) -> None:
    """Keeps two of DeerFlow's accounts, which may be two people, from becoming one."""
    if existing.user_id in context.owners.values():
        raise LeftOutError("another account in DeerFlow has this address, in other capitals")


def _with_login(context: Context, account: _Account, user: User, notes: list[str]) -> tuple[User, str | None]:
    """Returns the user as they are to be stored, and their password's hash."""
    if is_uuid(account.id) and not context.target.read(_exists, account.id):
        user = replace(user, user_id=account.id)
    if deerflow_passwords.is_hash(account.password_hash or ""):
        return user, account.password_hash
    if not (provider := account.oauth_provider):
        notes.append("it has no password that can be checked; set one with `sika user reset-password`")
    elif provider not in context.target.settings.auth.oidc.offered:
        notes.append(f"it signs on through `{provider}`, which `auth.oidc` does not offer")
    return replace(user, oauth_provider=provider or None), None


def _add(db: Connection, key: str, user: User, password_hash: str | None) -> User:
    user = users.add_or_take_over(db, user, password_hash)
    imports.record(db, key, user.user_id)
    return user


def _exists(db: Connection, user_id: str) -> bool:
    try:
        users.get(db, user_id)
    except NotFoundError:
        return False
    return True
