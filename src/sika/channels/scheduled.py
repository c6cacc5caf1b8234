"""Sends the result of a schedule's tick to the direct chat of the user's link."""

from sqlalchemy import Connection

from sika.channels import phrases
from sika.channels.delivery import Answer, Answers, Delivery
from sika.channels.platform import Incoming
from sika.errors import ForbiddenError, SikaError
from sika.services.deliveries import Tick
from sika.services.replies import Draft
from sika.storage import channels, crons, users
from sika.storage.channels import Exchange


class WithdrawnError(Exception):
    """The schedule no longer sends to this chat: it was changed or deleted, or the link was removed."""


def recipient(exchange: Exchange) -> Incoming:
    """Gives a message that the user might have sent in their direct chat, for the result to answer."""
    tick = Tick.model_validate(exchange.message)
    return Incoming(
        event_id=exchange.event_id,
        message_id="",
        chat_id=tick.chat_id,
        is_group=False,
        sender_id=tick.sender_id,
        sender_locale=tick.locale,
        text="",
    )


class ScheduledDelivery(Delivery):
    """Shows no draft, since nobody waits for one, and asks before each part whether it may still be sent."""

    async def _answer(self, answers: Answers) -> Answer:
        exchange, wording = self._exchange, self._wording
        tick = Tick.model_validate(exchange.message)
        heading = wording.say(phrases.SCHEDULED_TASK if tick.title else phrases.SCHEDULED, title=tick.title)
        if exchange.owner_id and exchange.run_id:
            answer = await answers.of(exchange.owner_id, exchange.run_id, wording, Draft())
            texts = answer.texts if any(answer.texts) else [wording.say(phrases.DONE)]
            return Answer([heading, *texts], answer.files)
        assert tick.refusal
        # The usual phrases for these are about the conversation in the chat app.
        is_held_up = tick.refusal["code"] in ("conflict", "thread_busy")
        cause = wording.say(phrases.CHAT_NOT_FREE) if is_held_up else wording.failure(tick.refusal)
        return Answer(
            [heading, wording.say(phrases.NOT_STARTED) + cause, wording.say(phrases.CHANGE_IN_WEB_APP)]
        )

    async def _before_call(self) -> None:
        await self._database.read(_require_wanted, self._exchange, self._to.sender_id)


def _require_wanted(db: Connection, exchange: Exchange, sender_id: str) -> None:
    cron, link = crons.by_id(db, exchange.cron_id or ""), channels.link_of(db, exchange.channel, sender_id)
    if not (cron and link) or (cron.deliver_to, cron.actor_id) != (link.link_id, link.owner_id):
        raise WithdrawnError
    if users.get(db, link.owner_id).is_disabled:
        raise ForbiddenError("The account is disabled.").coded("account_disabled")


def close(db: Connection, exchange: Exchange, error: SikaError | None) -> None:
    """Forgets a tick, and notes on its schedule whether the result arrived."""
    crons.note_delivery(db, exchange.cron_id or "", error)
    channels.delete_exchange(db, exchange)
