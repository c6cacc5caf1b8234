"""Reads messages, answers and decisions from the keyboard."""

import json
from collections.abc import Iterable
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.validation import Validator

from sika.cli.chat.questions import Approval, Call, Question
from sika.cli.chat.screen import Screen
from sika.cli.chat.server import Json
from sika.cli.chat.terminal import drop_typed_ahead
from sika.cli.chat.text import as_text, encodable, one_line

_CHOICES = {"approve": "yes", "edit": "edit", "reject": "no"}
_KEYS = KeyBindings()


@_KEYS.add("enter")
def _send(event: KeyPressEvent) -> None:
    event.current_buffer.validate_and_handle()


@_KEYS.add("escape", "enter")
@_KEYS.add("c-j")
def _new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


class _Commands(Completer):
    """Completes a command, and then its argument: one of the given words, or with None a path."""

    def __init__(self, arguments: dict[str, list[str] | None]) -> None:
        self._arguments = arguments

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        command, space, argument = document.text_before_cursor.partition(" ")
        words, typed = (
            (self._arguments.get(command, []), argument) if space else ([*self._arguments], command)
        )
        if words is None:
            return PathCompleter(expanduser=True).get_completions(Document(argument), complete_event)
        return [Completion(word, -len(typed)) for word in words if word.startswith(typed)]


class Prompts:
    """Ctrl-C raises `KeyboardInterrupt` from each prompt, and Ctrl-D raises `EOFError`."""

    def __init__(self, screen: Screen, commands: dict[str, list[str] | None]) -> None:
        self._screen = screen
        self._messages: PromptSession[str] = PromptSession(
            [("bold ansicyan", "> ")],
            multiline=True,
            key_bindings=_KEYS,
            prompt_continuation="  ",
            completer=_Commands(commands),
            complete_while_typing=False,
            reserve_space_for_menu=4,
        )

    async def message(self) -> str:
        self._screen.gap()
        return encodable(await self._messages.prompt_async()).strip("\n").rstrip()

    async def answer(self, pause: Question | Approval) -> Any:
        # Keys that were pressed before the question showed are no answer to it.
        drop_typed_ahead()
        clear_typeahead(self._messages.input)
        if isinstance(pause, Approval):
            return {"decisions": [await self._decision(call) for call in pause.calls]}
        pause.show(self._screen)
        self._screen.gap()
        if pause.labels:
            return "\n".join([f"{label}: {await self._read(f'{label}:')}" for label in pause.labels])
        label = "A number, or your own answer:" if pause.options else "Your answer:"
        filled = Validator.from_callable(lambda text: bool(text.strip()), "Type an answer.")
        return pause.answer((await self._read(label, filled)).strip())

    async def _decision(self, call: Call) -> Json:
        call.show(self._screen)
        self._screen.gap()
        words = {word: kind for kind, word in _CHOICES.items() if kind in call.allowed}
        kinds = words | {word[0]: kind for word, kind in words.items()}
        label = ", ".join(f"[{word[0]}]{word[1:]}" for word in words)
        known = Validator.from_callable(lambda text: text.strip().lower() in kinds, f"Type {label}.")
        kind = kinds[(await self._read(f"{label}:", known)).strip().lower()]
        if kind == "edit":
            return call.decision(kind, edits={k: await self._edited(k, v) for k, v in call.args.items()})
        reason = await self._read("What should it do instead? (optional)") if kind == "reject" else ""
        return call.decision(kind, reason.strip())

    async def _edited(self, name: str, value: Any) -> Any:
        """Lets text be edited as text, and anything else as JSON."""
        if isinstance(value, str):
            return await self._read(f"{name}:", default=value)
        valid = Validator.from_callable(_is_json, "This is not valid JSON.")
        return json.loads(await self._read(f"{name}:", valid, as_text(value)))

    async def _read(self, label: str, validator: Validator | None = None, default: str = "") -> str:
        session: PromptSession[str] = PromptSession(
            [("bold ansicyan", f"{one_line(label)} ")],
            multiline=True,
            key_bindings=_KEYS,
            validator=validator,
            validate_while_typing=False,
        )
        return encodable(await session.prompt_async(default=default))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
