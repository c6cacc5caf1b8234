"""`sika user` and `sika token`. They work whether or not a server is running."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Annotated, TypeVar

import typer

from sika.auth.accounts import Accounts
from sika.cli.options import Config, Home
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.storage.database import Database

T = TypeVar("T")

user = typer.Typer(help="Manage users.", no_args_is_help=True)
token = typer.Typer(help="Manage API tokens.", no_args_is_help=True)


@user.command("add")
def add_user(
    email: str,
    admin: Annotated[bool, typer.Option("--admin", help="Make the user an admin.")] = False,
    password_stdin: Annotated[
        bool, typer.Option("--password-stdin", help="Read the password from standard input.")
    ] = False,
    home: Home = None,
    config: Config = None,
) -> None:
    """Add a user."""
    if password_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    else:
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    added = _with_accounts(
        Locations.find(home, config), lambda a: a.add_user(email, password, is_admin=admin)
    )
    typer.echo(f"Added {'admin' if admin else 'user'} {added.email}.")


@token.command("create")
def create_token(email: str, home: Home = None, config: Config = None) -> None:
    """Print a new token for a user. It is stored hashed, so it cannot be shown again."""
    typer.echo(_with_accounts(Locations.find(home, config), lambda accounts: accounts.create_token(email)))


def _with_accounts(locations: Locations, action: Callable[[Accounts], Awaitable[T]]) -> T:
    settings = LiveConfig(locations).settings
    locations.create_home()

    async def run() -> T:
        async with Database.open(locations.home, settings.database) as database:
            return await action(Accounts(database))

    return asyncio.run(run())
