"""HTTP sessions that reach the public internet only."""

import ipaddress
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.connector import AddrInfoType

from sika.errors import SikaError

Network = IPv4Network | IPv6Network

# IPv6 ranges whose last 32 bits are an IPv4 address.
_IPV4_EMBEDDING = [IPv6Network(prefix) for prefix in ("::ffff:0:0/96", "64:ff9b::/96", "::/96")]


class PrivateAddressError(SikaError):
    def __init__(self) -> None:
        super().__init__("The address is private or local, and this server is not allowed to reach it.")


def is_allowed_address(host: str, allowed: Sequence[Network]) -> bool:
    """Tell whether `host` is an IP address that is public, or in one of the `allowed` networks."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False  # such as 2130706433, which the system would read as 127.0.0.1
    if any(address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address):
        embeds = any(address in network for network in _IPV4_EMBEDDING)
        address = IPv4Address(int(address) & 0xFFFFFFFF) if embeds else address.sixtofour or address
    return address.is_global and not address.is_multicast and not getattr(address, "is_site_local", False)


def public_session(
    allowed: Sequence[Network], timeout: float, resolver: AbstractResolver | None = None
) -> aiohttp.ClientSession:
    """Make a session that checks each address as it connects, so no redirect or name gets round the rule."""

    blocked: list[str] = []

    def guarded_socket(target: AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if not is_allowed_address(address[0], allowed):
            blocked.append(address[0])
            raise OSError("not a public address")  # so that the name's other addresses are still tried
        return socket.socket(family, kind, protocol)

    async def explain(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        blocked.clear()
        try:
            return await send(request)
        except aiohttp.ClientConnectorError:
            if blocked:
                raise PrivateAddressError from None
            raise

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=guarded_socket, resolver=resolver),
        timeout=aiohttp.ClientTimeout(total=timeout),
        middlewares=[explain],
    )
