"""Feishu's long connection, spoken with the SDK's frames.

The SDK's own client cannot be stopped, shares one event loop in its module, and cannot await its handler.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import parse_qs, urlsplit

import aiohttp
from lark_oapi.ws import const
from lark_oapi.ws.enum import FrameType, MessageType
from lark_oapi.ws.pb.pbbp2_pb2 import Frame

from sika.channels.platform import UnreachableError
from sika.config.channels import FeishuSettings

_TIMEOUT_SECONDS = 30
_DEFAULT_PING_SECONDS = 120


class Socket:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse[bool], ping_seconds: float) -> None:
        self._socket = socket
        self._ping_seconds = ping_seconds

    async def events(self) -> AsyncGenerator[bytes]:
        """Yields each event's payload. An event is acknowledged when the next is asked for."""
        unfinished: dict[str, dict[int, bytes]] = {}
        while True:
            # Each ping is answered, so a longer silence means that the connection is dead.
            received = await self._socket.receive(self._ping_seconds + _TIMEOUT_SECONDS)
            if received.type is not aiohttp.WSMsgType.BINARY:
                return
            frame = Frame.FromString(received.data)
            headers = {header.key: header.value for header in frame.headers}
            if frame.method != FrameType.DATA.value or headers[const.HEADER_TYPE] != MessageType.EVENT.value:
                continue
            pieces = unfinished.setdefault(headers[const.HEADER_MESSAGE_ID], {})
            pieces[int(headers[const.HEADER_SEQ])] = frame.payload
            if len(pieces) == int(headers[const.HEADER_SUM]):
                del unfinished[headers[const.HEADER_MESSAGE_ID]]
                yield b"".join(pieces[index] for index in sorted(pieces))
                frame.payload = json.dumps({"code": 200}).encode()
                await self._socket.send_bytes(frame.SerializeToString())

    async def ping(self, service: int) -> None:
        """Sends a ping at the interval that Feishu asked for, until cancelled."""
        frame = Frame(SeqID=0, LogID=0, service=service, method=FrameType.CONTROL.value)
        frame.headers.add(key=const.HEADER_TYPE, value=MessageType.PING.value)
        while True:
            await self._socket.send_bytes(frame.SerializeToString())
            await asyncio.sleep(self._ping_seconds)


@asynccontextmanager
async def connected(settings: FeishuSettings) -> AsyncIterator[Socket]:
    """Opens the long connection, and pings it for the length of the block."""
    timeout = aiohttp.ClientTimeout(_TIMEOUT_SECONDS)
    try:
        async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as http:
            url, ping_seconds = await _endpoint(http, settings)
            async with http.ws_connect(url) as opened:
                socket = Socket(opened, ping_seconds)
                service = int(parse_qs(urlsplit(url).query)[const.SERVICE_ID][0])
                pinging = asyncio.create_task(socket.ping(service))
                try:
                    yield socket
                finally:
                    pinging.cancel()
                    await asyncio.gather(pinging, return_exceptions=True)
    except aiohttp.ClientResponseError as error:
        # Its own text has the address, which holds a ticket.
        why = (error.headers or {}).get(const.HEADER_HANDSHAKE_MSG) or f"status {error.status}"
        raise UnreachableError(f"Feishu refused the long connection: {why}") from None
    except (aiohttp.ClientError, OSError) as error:
        raise UnreachableError(f"Cannot reach Feishu: {str(error) or type(error).__name__}") from None


async def _endpoint(http: aiohttp.ClientSession, settings: FeishuSettings) -> tuple[str, float]:
    app_id, secret = settings.credentials.values()
    login = {"AppID": app_id, "AppSecret": secret}
    url = settings.domain + const.GEN_ENDPOINT_URI
    async with http.post(url, json=login, raise_for_status=True) as response:
        answer = await response.json(content_type=None)
    if answer["code"] != const.OK:
        raise UnreachableError(f"Feishu refused the long connection: {answer.get('msg')} ({answer['code']})")
    asked = answer["data"].get("ClientConfig") or {}
    return answer["data"]["URL"], asked.get("PingInterval") or _DEFAULT_PING_SECONDS
