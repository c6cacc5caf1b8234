"""A schedule that the agent proposes, in plain words for the person who is to confirm it."""

from zoneinfo import ZoneInfo

from sika.agent.scheduler import Proposal
from sika.channels import phrases
from sika.channels.markdown import literal
from sika.channels.wording import Wording
from sika.config.channels import Language

_LOCALES: dict[Language, str] = {"en": "en_US", "zh": "zh_CN"}


def worded(proposal: Proposal, wording: Wording) -> list[str]:
    """Gives the whole task, and when it would run in the schedule's own zone. Blocks."""
    words = _in_words(proposal.cron, wording.language)
    facts = [wording.say(phrases.SCHEDULE_WHEN, words=words, timezone=proposal.timezone)]
    if proposal.next_run_date:
        first = proposal.next_run_date.astimezone(ZoneInfo(proposal.timezone))
        facts.append(wording.say(phrases.SCHEDULE_FIRST, time=f"{first:%Y-%m-%d %H:%M}"))
    if proposal.agent_name:
        facts.append(wording.say(phrases.SCHEDULE_AGENT, name=proposal.agent_name))
    return [
        wording.say(phrases.CONFIRM_SCHEDULE),
        "\n".join(f"> {literal(line.strip())}" for line in proposal.prompt.splitlines()),
        "\n".join(f"- {fact}" for fact in facts),
        wording.say(phrases.SCHEDULE_DELIVERED) if proposal.deliver_to else "",
    ]


def _in_words(cron: str, language: Language) -> str:
    """Describes a cron expression. One that the library cannot read is given as it is."""
    import cron_descriptor  # It comes with the channels' extras.

    options = cron_descriptor.Options(
        locale_code=_LOCALES[language], use_24hour_time_format=True, verbose=True
    )
    try:
        return str(cron_descriptor.get_description(cron, options))
    except (cron_descriptor.FormatError, cron_descriptor.MissingFieldError):
        return cron
