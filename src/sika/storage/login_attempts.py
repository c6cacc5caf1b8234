"""Slows the guessing of passwords. An attempt counts as failed from its start, so a burst gains nothing."""

import math
from datetime import timedelta

from sqlalchemy import Connection, select

from sika.errors import LimitError
from sika.storage.records import now
from sika.storage.sql import lock_table
from sika.storage.tables import login_attempts

_WINDOW = timedelta(minutes=5)
# The wider two are higher, so that one person's slips do not lock out an office, nor a stranger the owner.
_PER_PAIR, _PER_ADDRESS, _PER_ACCOUNT = 5, 30, 50


def begin(db: Connection, account: str, address: str) -> None:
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
            raise LimitError(f"Too many attempts. Try again in {seconds} seconds.", retry_after=seconds)
    db.execute(login_attempts.insert(), {"account": account, "address": address, "created_at": now()})


def forgive(db: Connection, account: str, address: str | None = None) -> None:
    forgiven = login_attempts.delete().where(login_attempts.c.account == account)
    db.execute(forgiven.where(login_attempts.c.address == address) if address else forgiven)
