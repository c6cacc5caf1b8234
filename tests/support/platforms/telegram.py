"""Telegram's Bot API: 4,096 UTF-16 units a message, one a second in a chat, and 20 a minute in a group."""

import asyncio
import json
import re
from contextlib import suppress
from xml.etree import ElementTree

from aiohttp import web

from support.platforms.base import MockPlatform, Posted

TOKEN = "42:telegram-secret"
BOT = {"id": 42, "is_bot": True, "first_name": "Sika", "username": "sika_bot"}
_TAGS = {"root", "b", "i", "s", "a", "code", "pre", "blockquote"}


def _refusal(status, description, **more):
    body = {"ok": False, "error_code": status, "description": description, **more}
    return web.json_response(body, status=status)


def read_html(markup):
    """The text and the code blocks. Raises ValueError where Telegram cannot parse the entities."""
    try:
        root = ElementTree.fromstring(f"<root>{markup}</root>")
    except ElementTree.ParseError as error:
        raise ValueError(error) from error
    if unknown := {element.tag for element in root.iter()} - _TAGS:
        raise ValueError(f"unsupported start tag {unknown}")
    return "".join(root.itertext()), ["".join(block.itertext()) for block in root.iter("pre")]


class Telegram(MockPlatform):
    name = "telegram"
    most_fetched_bytes = 20_000_000

    def __init__(self):
        self._news = asyncio.Event()
        self.blocked_by = set()
        super().__init__()

    @property
    def settings(self):
        return {"bot_token": TOKEN, "base_url": self.url}

    def new_id(self):
        return str(next(self._numbers))

    def new_group(self):
        return f"-100{self.new_id()}"

    def direct_chat(self, sender):
        return sender

    def _routes(self):
        return [web.post("/bot{token}/{method}", self._call), web.get(f"/file/bot{TOKEN}/{{id}}", self._file)]

    async def _deliver(self, said):
        text = f"@sika_bot {said.text}" if said.mention else said.text
        entities = [{"type": "mention", "offset": 0, "length": 9}] if said.mention else []
        message = self._message(said.id, said.chat) | {
            "from": {"id": int(said.sender), "is_bot": False, "first_name": "Ada"}
        }
        if said.sender in self.locales:
            message["from"]["language_code"] = self.locales[said.sender]
        if said.file:
            name, content = said.file
            file = {"file_id": said.id, "file_unique_id": said.id, "file_size": len(content)}
            message |= {"caption": text, "caption_entities": entities}
            if name.endswith(".png"):
                message["photo"] = [file | {"width": 1, "height": 1}]
            else:
                message["document"] = file | {"file_name": name}
        else:
            message |= {"text": text, "entities": entities}
        if isinstance(said.reply_to, Posted):
            message["reply_to_message"] = self._message(said.reply_to.id, said.chat) | {"from": BOT}
        update_id = next(self._numbers)
        self.unacknowledged[update_id] = {"update_id": update_id, "message": message}
        self._news.set()

    def _message(self, message_id, chat):
        kind = "supergroup" if chat.startswith("-") else "private"
        return {"message_id": int(message_id), "date": 1, "chat": {"id": int(chat), "type": kind}}

    async def _call(self, request):
        if self.is_revoked or request.match_info["token"] != TOKEN:
            return _refusal(401, "Unauthorized")
        given = {**request.query, **await request.post()}
        match request.match_info["method"]:
            case "getMe":
                self.connections += 1
                result = BOT
            case "getUpdates":
                result = await self._updates(request, int(given.get("offset", 0)), float(given["timeout"]))
            case "getFile" if len(self.said[given["file_id"]].file[1]) > self.most_fetched_bytes:
                result = _refusal(400, "Bad Request: file is too big")
            case "getFile":
                result = {"file_id": given["file_id"], "file_unique_id": "u", "file_path": given["file_id"]}
            case "sendMessage" | "editMessageText" | "sendDocument":
                result = self._write(given)
        return (
            result if isinstance(result, web.Response) else web.json_response({"ok": True, "result": result})
        )

    async def _updates(self, request, offset, timeout):
        if self.listeners:
            self.offences.append("two consumers")
            return _refusal(409, "Conflict: terminated by other getUpdates request")
        self.unacknowledged = {key: each for key, each in self.unacknowledged.items() if key >= offset}
        self._news.clear()
        self.listeners.append((request, None))
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), 0 if self.unacknowledged else timeout)
        finally:
            self.listeners.remove((request, None))
        return [*self.unacknowledged.values()]

    async def _file(self, request):
        return web.Response(body=self.said[request.match_info["id"]].file[1])

    def _write(self, given):
        chat = given["chat_id"]
        if chat in self.blocked_by:
            return _refusal(403, "Forbidden: bot was blocked by the user")
        in_group = [(f"group {chat}", 20, 60)] if chat.startswith("-") else []
        match self._fault(chat, (chat, 1, 1), ("all", 30, 1), *in_group):
            case "slow_down":
                return _refusal(429, "Too Many Requests", parameters={"retry_after": self.RETRY_AFTER})
            case "outage":
                return _refusal(502, "Bad Gateway")
            case "markup":
                return _refusal(400, "Bad Request: can't parse entities")
        if "message_id" in given and given["message_id"] not in self.posted:
            return _refusal(400, "Bad Request: message to edit not found")
        quoted = json.loads(given.get("reply_parameters", "{}")).get("message_id")
        posted = self.posted.get(given.get("message_id")) or Posted(
            self.new_id(), chat, quoted and str(quoted)
        )
        if document := given.get("document"):
            posted.file = (document.filename, document.file.read())
            if not posted.file[1]:
                return _refusal(400, "Bad Request: file must be non-empty")
            self.posted[posted.id] = posted
        elif problem := self._set_text(posted, given["text"], given.get("parse_mode") != "HTML"):
            return _refusal(400, f"Bad Request: {problem}")
        return self._message(posted.id, chat)

    def _set_text(self, posted, markup, is_plain):
        if markup == posted.markup:
            return "message is not modified"
        try:
            text, code = (markup, []) if is_plain else read_html(markup)
            if not 0 < len(text.strip().encode("utf-16-le")) <= 2 * 4096:
                raise ValueError("message is too long, or empty")
        except ValueError as error:
            self.offences.append(str(error))
            return str(error)
        if re.search(r'href="tg:|(?<!\w)@\w', re.sub(r"(?s)<(pre|code)>.*?</\1>", "", markup)):
            self.offences.append(f"a mention in {markup}")
        return self._show(posted, markup, text, code, is_plain)
