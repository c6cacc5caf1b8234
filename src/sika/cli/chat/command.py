"""The command's options. Every `sika` command imports this, so the client itself loads on first use."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_URL = "http://127.0.0.1:2026"


@dataclass(frozen=True)
class Options:
    prompt: str
    url: str
    token: str | None
    agent: str | None
    model: str | None
    files: list[Path]
    save_to: Path | None
    chat_id: str | None
    continues: bool
    lists: bool
    decision: str | None  # approve, edit or reject
    edits: dict[str, Any]


def chat(
    prompt: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PROMPT]", help="Ask once and exit. Standard input is added to it."),
    ] = None,
    url: Annotated[str, typer.Option(envvar="SIKA_URL", help="The server's address.")] = DEFAULT_URL,
    token: Annotated[
        str | None, typer.Option(envvar="SIKA_TOKEN", help="An API token, from `sika token create`.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option("--agent", "-a", metavar="NAME", help="A custom agent or a hosted graph.")
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", "-m", metavar="NAME", help="One of the server's models.")
    ] = None,
    files: Annotated[
        list[Path] | None, typer.Option("--file", "-f", metavar="FILE", help="Attach a file. Repeatable.")
    ] = None,
    save_to: Annotated[
        Path | None,
        typer.Option("--save", "-o", metavar="DIR", help="Save the files that the agent presents here."),
    ] = None,
    continues: Annotated[bool, typer.Option("--continue", "-c", help="Go on with the latest chat.")] = False,
    chat_id: Annotated[
        str | None, typer.Option("--resume", "-r", metavar="ID", help="Go on with this chat.")
    ] = None,
    lists: Annotated[bool, typer.Option("--list", help="List the latest chats and exit.")] = False,
    approve: Annotated[bool, typer.Option("--approve", help="Allow the calls that wait.")] = False,
    edit: Annotated[
        str | None, typer.Option(metavar="JSON", help="Allow the call that waits, with these arguments.")
    ] = None,
    reject: Annotated[
        bool, typer.Option("--reject", help="Refuse the calls that wait. The prompt is the reason.")
    ] = False,
) -> None:
    """Chat with a running server, or ask it once."""
    given = {"approve": approve, "edit": edit is not None, "reject": reject}
    decision, *more = [name for name, is_given in given.items() if is_given] or [""]
    if more:
        raise typer.BadParameter("give only one of --approve, --edit and --reject")
    if continues and chat_id is not None:
        raise typer.BadParameter("give --continue or --resume, not both")
    if chat_id == "":
        raise typer.BadParameter("--resume needs the id of a chat")
    if decision and not (continues or chat_id):
        raise typer.BadParameter(f"--{decision} goes with --resume or --continue")
    options = Options(
        prompt=" ".join(prompt or ()),
        url=url,
        token=token,
        agent=agent,
        model=model,
        files=files or [],
        save_to=save_to,
        chat_id=chat_id,
        continues=continues,
        lists=lists,
        decision=decision or None,
        edits={} if edit is None else _json_object(edit),
    )

    from sika.cli.chat.start import run

    raise typer.Exit(run(options))


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise typer.BadParameter('--edit takes a JSON object, such as {"command": "ls"}')
    return value
