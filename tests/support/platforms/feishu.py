"""Feishu's API and long connection: 30 KB a card, and five messages a second in a chat.

Wrong credentials and a card that cannot be made are errors inside a 200.
"""

import html
import importlib.util
import json
import re
import sys

from aiohttp import web
from markdown_it import MarkdownIt

from support.platforms.base import MockPlatform, Posted

APP_ID, SECRET, BOT = "cli_sika", "feishu-secret", "ou_bot"
_MESSAGES = "/open-apis/im/v1/messages"


def _sdk_frame():
    """The SDK's frame, without the seconds that importing all of its API takes."""
    package = importlib.util.module_from_spec(importlib.util.find_spec("lark_oapi"))
    sockets = importlib.util.module_from_spec(
        importlib.machinery.PathFinder.find_spec("lark_oapi.ws", package.__path__)
    )
    shells = {"lark_oapi": package, "lark_oapi.ws": sockets}
    missing = shells.keys() - sys.modules.keys()
    sys.modules.update({name: shells[name] for name in missing})
    frame = importlib.import_module("lark_oapi.ws.pb.pbbp2_pb2").Frame
    # Its protobuf stays, since that imports parts of itself on first use.
    for name in missing:
        del sys.modules[name]
    return frame


Frame = _sdk_frame()


def _answer(code=0, msg="success", status=200, headers=None, **more):
    return web.json_response({"code": code, "msg": msg, **more}, status=status, headers=headers)


def read_markdown(markup):
    """The text and the code blocks."""
    tokens = MarkdownIt().parse(markup)
    texts = ["".join(part.content for part in token.children or [token]) for token in tokens]
    code = [token.content.removesuffix("\n") for token in tokens if token.type == "fence"]
    return "\n".join(filter(None, texts)), code


class Feishu(MockPlatform):
    name = "feishu"
    audits_addresses = False  # as some tenants do

    def __init__(self):
        self._files = {}
        self._by_uuid = {}
        self.token = "t-first"
        super().__init__()

    @property
    def settings(self):
        return {"app_id": APP_ID, "app_secret": SECRET, "domain": self.url}

    def new_id(self):
        return f"om_{next(self._numbers)}"

    def new_group(self):
        return f"oc_group{next(self._numbers)}"

    def direct_chat(self, sender):
        return f"oc_{sender}"

    def _routes(self):
        def guarded(handle):
            async def check_token(request):
                if self.is_revoked or request.headers.get("Authorization") != f"Bearer {self.token}":
                    return _answer(99991663, "Invalid access token for authorization.", 400)
                return await handle(request)

            return check_token

        return [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self._log_in),
            web.post("/callback/ws/endpoint", self._endpoint),
            web.get("/socket", self._serve_socket),
            web.get("/open-apis/bot/v3/info", guarded(self._bot)),
            web.post(_MESSAGES, guarded(self._write)),
            web.post(_MESSAGES + "/{parent}/reply", guarded(self._write)),
            web.patch(_MESSAGES + "/{id}", guarded(self._write)),
            web.get(_MESSAGES + "/{id}", guarded(self._author)),
            web.get(_MESSAGES + "/{id}/resources/{key}", guarded(self._resource)),
            web.post("/open-apis/im/v1/files", guarded(self._upload)),
        ]

    async def _deliver(self, said):
        text = "@_user_1 " * said.mention + said.text
        kind, content = "text", {"text": text}
        if said.file and said.file[0].endswith(".png"):
            lines = [[{"tag": "text", "text": text}], [{"tag": "img", "image_key": "img_1"}]]
            kind, content = "post", {"title": "", "content": lines}
        elif said.file:
            kind, content = "file", {"file_key": "file_1", "file_name": said.file[0]}
        message = {
            "message_id": said.id,
            "chat_id": said.chat,
            "chat_type": "group" if said.is_group else "p2p",
            "message_type": kind,
            "content": json.dumps(content),
            "mentions": [{"key": "@_user_1", "id": {"open_id": BOT}, "name": "Sika"}] * said.mention,
        }
        if parent := said.reply_to:
            said.topic = parent.topic or parent.id
            message |= {"parent_id": parent.id, "root_id": said.topic}
        header = {"event_id": f"event-{next(self._numbers)}", "event_type": "im.message.receive_v1"}
        sender = {"sender_id": {"open_id": said.sender}, "sender_type": "user"}
        event = {"schema": "2.0", "header": header, "event": {"sender": sender, "message": message}}
        await self._offer(header["event_id"], event)

    async def _push(self, socket, event):
        """In two frames, as a large event comes."""
        payload = json.dumps(event).encode()
        for seq, piece in enumerate([payload[:50], payload[50:]]):
            frame = Frame(SeqID=seq, LogID=1, service=7, method=1, payload=piece)
            headers = {"type": "event", "message_id": event["header"]["event_id"], "trace_id": "t"}
            for key, value in (headers | {"sum": "2", "seq": str(seq)}).items():
                frame.headers.add(key=key, value=value)
            await socket.send_bytes(frame.SerializeToString())

    async def _acknowledge(self, socket, data):
        frame = Frame.FromString(data)
        headers = {header.key: header.value for header in frame.headers}
        if headers["type"] == "ping":
            frame.headers[0].value = "pong"
            await socket.send_bytes(frame.SerializeToString())
        elif json.loads(frame.payload)["code"] == 200:
            self.unacknowledged.pop(headers["message_id"], None)

    async def _log_in(self, request):
        given = json.loads(await request.read())
        if self.is_revoked or (given["app_id"], given["app_secret"]) != (APP_ID, SECRET):
            return _answer(10014, "app secret invalid")
        return _answer(tenant_access_token=self.token, expire=7200)

    async def _endpoint(self, request):
        given = await request.json()
        if (given["AppID"], given["AppSecret"]) != (APP_ID, SECRET):
            return _answer(514, "auth failed")
        address = self.url.replace("http", "ws") + "/socket?device_id=1&service_id=7"
        timing = {"PingInterval": 90, "ReconnectCount": -1, "ReconnectInterval": 90, "ReconnectNonce": 25}
        return _answer(data={"URL": address, "ClientConfig": timing})

    async def _bot(self, request):
        return _answer(bot={"open_id": BOT, "app_name": "Sika"})

    async def _author(self, request):
        said = self.said.get(request.match_info["id"])
        return _answer(data={"items": [{"sender": {"id": said.sender if said else APP_ID}}]})

    async def _resource(self, request):
        name, content = self.said[request.match_info["id"]].file
        if request.query["type"] != ("image" if name.endswith(".png") else "file"):
            return _answer(234003, "File not in message.", 400)
        return web.Response(body=content)

    async def _upload(self, request):
        parts = {part.name: await part.read() async for part in await request.multipart()}
        if not parts["file"]:
            return _answer(234010, "File's size can't be 0.", 400)
        self._files[key := f"file_{next(self._numbers)}"] = (parts["file_name"].decode(), parts["file"])
        return _answer(data={"file_key": key})

    async def _write(self, request):
        given = json.loads(body := await request.read())
        if parent := self.said.get(request.match_info.get("parent")):
            posted = Posted(self.new_id(), parent.chat, parent.topic or parent.id)
        elif "id" not in request.match_info:
            posted = Posted(self.new_id(), given["receive_id"])
        elif not (posted := self.posted.get(request.match_info["id"])):
            return _answer(230011, "The message is recalled.", 400)
        match self._fault(posted.chat, (posted.chat, 5, 1), ("all", 50, 1)):
            case "slow_down":
                headers = {"x-ogw-ratelimit-reset": str(self.RETRY_AFTER)}
                return _answer(99991400, "request trigger frequency limit", 429, headers)
            case "outage":
                return web.Response(status=502, text="<html>Bad Gateway</html>")
            case "markup":
                return _answer(230099, "Failed to create card content.")
        if len(body) > 30_000:
            self.offences.append(f"a card of {len(body)} bytes")
            return _answer(230025, "The length of the message content reaches its limit.", 400)
        if self.audits_addresses and re.search(r"\w@\w+\.\w", html.unescape(given["content"])):
            problem = "The messages do NOT pass the audit, ext=contain sensitive data: EMAIL_ADDRESS"
            return _answer(230028, problem, 400)
        first = self._by_uuid.setdefault(given.get("uuid") or posted.id, posted)
        if first is posted:
            self._set_content(posted, json.loads(given["content"]))
        return _answer(data={"message_id": first.id})

    def _set_content(self, posted, content):
        if "file_key" in content:
            posted.file = self._files[content["file_key"]]
            self.posted[posted.id] = posted
            return
        (element,) = content["body"]["elements"]
        if not content["config"]["update_multi"]:
            self.offences.append("a card that cannot be edited")
        if element["tag"] == "div":
            self._show(posted, "", element["text"]["content"], [], is_plain=True)
            return
        if re.search(r"<at\b", element["content"]):
            self.offences.append(f"a mention in {element['content']}")
        self._show(posted, element["content"], *read_markdown(element["content"]), is_plain=False)
