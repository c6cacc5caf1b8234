"""Puts a bot's notices into words for the person who reads them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from sika.channels import phrases
from sika.channels.markdown import literal
from sika.channels.phrases import Phrase
from sika.config.channels import Language
from sika.config.section import MIB
from sika.errors import AuthHandlerError, SikaError
from sika.runtime.runs.limits import BudgetSpentError
from sika.storage.records import Json

logger = logging.getLogger(__name__)


def language_in(tag: str) -> Language:
    """Chooses the nearest language to an IETF tag, such as `zh-hans` or `en-US`."""
    return "zh" if tag.lower().partition("-")[0] == "zh" else "en"


def spell_size(size: int) -> str:
    return f"{round(size / MIB, 1):g} MB" if size >= MIB else f"{size} B"


@dataclass(frozen=True)
class Wording:
    """Gives Markdown in one language. With `has_details`, a failure comes with the server's own words."""

    language: Language
    has_details: bool

    def say(self, phrase: Phrase, /, **slots: object) -> str:
        """Fills in a phrase. What goes into a slot is shown as it is."""
        text = phrase.zh if self.language == "zh" else phrase.en
        return text.format_map({name: literal(str(value)) for name, value in slots.items()})

    def refusal(self, error: SikaError) -> str:
        if isinstance(error, AuthHandlerError):  # The operator wrote it for the sender.
            return literal(str(error))
        return self.with_details(self._cause(error.code, error.params, str(error)), str(error))

    def failure(self, error: Json) -> str:
        """Words a stored error, such as a run's. One from version 0.1.0 has no code."""
        code = "budget_spent" if error.get("name") == BudgetSpentError.__name__ else error.get("code", "")
        params = error.get("params") or {}
        return self.with_details(self._cause(code, params, error["message"]), error["message"])

    def with_details(self, notice: str, details: str) -> str:
        return f"{notice}\n\n{self.say(phrases.DETAILS, details=details)}" if self.has_details else notice

    def _cause(self, code: str, params: Mapping[str, object], message: str) -> str:
        try:
            return self.say(phrases.CAUSES[code], **params)
        except KeyError:
            if general := phrases.CAUSES_WITHOUT_PARAMS.get(code):
                return self.say(general)
            logger.warning("A sender was told to ask an admin about this: %s", message)
            return self.say(phrases.UNKNOWN_CAUSE)
