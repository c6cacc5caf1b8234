"""`sika user` and `sika token`. They work whether or not a server is running."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from sika.auth.accounts import Accounts, new_user
from sika.auth.tokens import MAX_DAYS, PersonalTokens
from sika.cli.options import Config, Home
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.storage.database import Database
from sika.storage.home import no_older_server
from sika.storage.records import User

T = TypeVar("T")

user = typer.Typer(help="Manage users.", no_args_is_help=True)
token = typer.Typer(help="Manage API tokens.", no_args_is_help=True)

_PasswordStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]
_BY = "the command line"


@user.command("add")
def add_user(
    email: str,
    admin: Annotated[bool, typer.Option("--admin", help="Make the user an admin.")] = False,
    password_stdin: _PasswordStdin = False,
    home: Home = None,
    config: Config = None,
) -> None:
    """Add a user."""
    added, password = new_user(email, is_admin=admin), _read_password(password_stdin)
    _with_database(home, config, lambda database: Accounts(database).add(added, password, by=_BY))
    typer.echo(f"Added {'admin' if admin else 'user'} {added.email}.")


@user.command("list")
def list_users(home: Home = None, config: Config = None) -> None:
    """List the users: email, role, how they log in, and whether they are disabled."""
    for found in _with_database(home, config, lambda database: Accounts(database).everyone()):
        role, state = "admin" if found.is_admin else "user", "disabled" if found.is_disabled else "active"
        typer.echo("\t".join([found.email, role, found.oauth_provider or "password", state]))


@user.command("reset-password")
def reset_password(
    email: str, password_stdin: _PasswordStdin = False, home: Home = None, config: Config = None
) -> None:
    """Give a user a new password, and end their logins."""
    password = _read_password(password_stdin)

    async def reset(database: Database) -> User:
        accounts = Accounts(database)
        return await accounts.change((await accounts.by_email(email)).user_id, by=_BY, password=password)

    typer.echo(f"Changed the password of {_with_database(home, config, reset).email}.")


@token.command("create")
def create_token(
    email: str,
    name: Annotated[str, typer.Option(help="What the token is for.")] = "command line",
    expires_in_days: Annotated[int | None, typer.Option(min=1, max=MAX_DAYS, help="Default: never.")] = None,
    home: Home = None,
    config: Config = None,
) -> None:
    """Print a new token for a user. It is stored hashed, so it cannot be shown again."""

    async def create(database: Database) -> str:
        owner = await Accounts(database).by_email(email)
        return (await PersonalTokens(database).create(owner, name, expires_in_days))[1]

    typer.echo(_with_database(home, config, create))


def _read_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))


def _with_database(home: Path | None, config: Path | None, action: Callable[[Database], Awaitable[T]]) -> T:
    locations = Locations.find(home, config)
    settings = LiveConfig(locations, quiet=True).settings
    locations.create_home()
    # The person who would read it is the one who did it.
    logging.getLogger("sika.security").disabled = True

    async def run() -> T:
        guard = partial(no_older_server, locations.home)
        async with Database.open(locations.home, settings.database, guard) as database:
            return await action(database)

    return asyncio.run(run())
