"""Slack's Web API and Socket Mode: 4,000 characters, a post a second in a channel, and 50 edits a minute.

Every error but a rate limit comes inside a 200.
"""

import html
import json
import re

from aiohttp import web

from support.platforms.base import MockPlatform, Posted

BOT_TOKEN, APP_TOKEN, BOT = "xoxb-slack-secret", "xapp-slack-secret", "UBOT"


def _refusal(error):
    return web.json_response({"ok": False, "error": error})


class Slack(MockPlatform):
    name = "slack"

    def __init__(self):
        self._uploads = {}
        self.file_host = None
        self.file_origin = None  # to which a download is redirected, as on Enterprise Grid
        super().__init__()

    @property
    def settings(self):
        return {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "base_url": self.url}

    def new_id(self):
        return f"1700000000.{next(self._numbers):06}"

    def new_group(self):
        return f"C{next(self._numbers)}"

    def direct_chat(self, sender):
        return f"D{sender}"

    def ask_to_reconnect(self):
        self._run(self.listeners[-1][1].send_json({"type": "disconnect", "reason": "refresh_requested"}))

    def _routes(self):
        return [
            web.route("*", "/api/{method}", self._call),
            web.get("/socket", self._serve_socket),
            web.get("/files/{id}", self._view_file),
            web.get("/files/download/{id}", self._download_file),
            web.get("/origin/{id}", self._file),
            web.post("/upload/{id}", self._upload),
        ]

    async def _deliver(self, said):
        text = f"<@{BOT}> " * said.mention + html.escape(said.text, quote=False)
        event = {"user": said.sender, "channel": said.chat, "ts": said.id, "text": text}
        if parent := said.reply_to:
            root = self.said[parent.topic or parent.id]
            event |= {"thread_ts": root.id, "parent_user_id": root.sender}
        if said.file:
            address = f"{self.file_host or self.url}/files/{said.id}"
            file = {"id": "F1", "name": said.file[0], "size": len(said.file[1]), "url_private": address}
            if not self.file_host:  # One that is only linked cannot be downloaded.
                file["url_private_download"] = f"{self.url}/files/download/{said.id}"
            event |= {"subtype": "file_share", "files": [file]}
        for kind in ["message", *["app_mention"] * said.mention]:
            await self._envelop(event | {"type": kind})

    async def _envelop(self, event):
        envelope = {"type": "events_api", "envelope_id": f"envelope-{next(self._numbers)}"}
        payload = {"type": "event_callback", "event_id": f"Ev{next(self._numbers)}", "event": event}
        await self._offer(envelope["envelope_id"], envelope | {"payload": payload})

    async def _push(self, socket, event):
        await socket.send_json(event)

    async def _acknowledge(self, socket, data):
        self.unacknowledged.pop(json.loads(data)["envelope_id"], None)

    async def _call(self, request):
        method = request.match_info["method"]
        body = await (request.json() if request.content_type == "application/json" else request.post())
        given = {**request.query, **body}
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if self.is_revoked or request.headers.get("Authorization") != f"Bearer {token}":
            return _refusal("invalid_auth")
        match method:
            case "auth.test":
                result = {"user": "sika", "user_id": BOT}
            case "users.info" if given["user"] not in self.locales:  # as for an app without that scope
                result = _refusal("missing_scope")
            case "users.info":
                asked = given.get("include_locale") in ("1", "true")
                user = {"id": given["user"], "tz": self.timezones.get(given["user"], "America/Los_Angeles")}
                result = {"user": user | ({"locale": self.locales[given["user"]]} if asked else {})}
            case "apps.connections.open":
                result = {"url": self.url.replace("http", "ws") + "/socket"}
            case "chat.postMessage" | "chat.update":
                result = await self._write(given)
            case "files.getUploadURLExternal" if given["length"] == "0":
                result = _refusal("missing_argument")
            case "files.getUploadURLExternal":
                self._uploads[file_id := self.new_id()] = given["filename"]
                result = {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}
            case "files.completeUploadExternal":
                file_id = json.loads(given["files"])[0]["id"]
                place = given["channel_id"], given.get("thread_ts")
                self.posted[file_id] = Posted(file_id, *place, file=self._uploads[file_id])
                result = {"files": [{"id": file_id}]}
        return result if isinstance(result, web.Response) else web.json_response({"ok": True, **result})

    async def _upload(self, request):
        file_id = request.match_info["id"]
        self._uploads[file_id] = (self._uploads[file_id], await request.read())
        return web.Response(text="OK")

    async def _view_file(self, request):
        if self.said[request.match_info["id"]].file[0].endswith(".pdf"):
            raise web.HTTPFound(f"{self.url.replace('127.0.0.1', 'localhost')}/viewer")
        return await self._download_file(request)

    async def _download_file(self, request):
        if self.file_origin:
            raise web.HTTPFound(f"{self.file_origin}/origin/{request.match_info['id']}")
        return await self._file(request)

    async def _file(self, request):
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}":
            raise web.HTTPFound("/login")
        return web.Response(body=self.said[request.match_info["id"]].file[1])

    async def _write(self, given):
        chat, markup = given["channel"], given["text"]
        match self._fault(chat, ("edits", 50, 60) if "ts" in given else (chat, 1, 1)):
            case "slow_down":
                headers = {"Retry-After": str(self.RETRY_AFTER)}
                return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
            case "outage":
                return _refusal("internal_error")
            case "markup":
                return _refusal("invalid_arguments")
        if "ts" in given and given["ts"] not in self.posted:
            return _refusal("message_not_found")
        if not 0 < len(markup) <= 4000:
            self.offences.append(f"a message of {len(markup)} characters")
            return _refusal("msg_too_long" if markup else "no_text")
        if re.search("<(?!https?:|mailto:)", markup) or given.get("link_names") or given["parse"] != "none":
            self.offences.append(f"a mention in {markup}")
        if markup.count("```") % 2:
            self.offences.append("an open code block")
        posted = self.posted.get(given.get("ts")) or Posted(self.new_id(), chat, given.get("thread_ts"))
        code = [html.unescape(block) for block in re.findall(r"(?s)```\n(.*?)\n```", markup)]
        self._show(posted, markup, html.unescape(markup), code, given.get("mrkdwn") is False)
        # A bot hears its own messages too.
        echo = {
            "type": "message",
            "user": BOT,
            "bot_id": "B1",
            "channel": chat,
            "ts": posted.id,
            "text": markup,
        }
        await self._envelop(echo)
        return {"ts": posted.id, "channel": chat}
