"""The caller's own credentials for MCP servers."""

from typing import Annotated
from urllib.parse import urlencode, urlsplit

from fastapi import Path, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from sika.api.authentication import public_origin
from sika.api.dependencies import Caller, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.auth.audit import audit
from sika.errors import ConflictError
from sika.extensions.mcp.config import UserAuth
from sika.services.connections import ConnectionStatus

router = new_router("connections", "/connections")

_PAGE = "/settings/connections"

ServerName = Annotated[str, Path(pattern=r"^[^\x00]+$")]


class McpConnectionOut(BaseModel):
    name: str
    description: str
    host: str = Field(description="Where the credentials are sent.")
    user_auth: UserAuth
    user_headers: list[str] = Field(description="The headers whose values the user gives.")
    status: ConnectionStatus


class McpConnections(BaseModel):
    connections: list[McpConnectionOut]


class HeaderValues(Body):
    headers: dict[str, str]


class AuthorizationIn(Body):
    # Browsers read a second slash, or a backslash, as the start of another host.
    next: str = Field(
        default=_PAGE,
        pattern=r"^(/[A-Za-z0-9_-]+)*/?$",
        min_length=1,
        max_length=1000,
        description="The page on this server that the browser ends at.",
    )


class AuthorizationOut(BaseModel):
    url: str = Field(description="To be opened in a browser in which the caller is logged in.")


@router.get("")
async def list_mcp_connections(caller: Caller, sika: Sika) -> McpConnections:
    """The MCP servers that need the caller's own credentials, and that the caller may use."""
    return McpConnections(
        connections=[
            McpConnectionOut(
                name=each.name,
                description=each.description,
                host=urlsplit(each.server_config.url or "").hostname or "",
                user_auth=each.user_auth,
                user_headers=each.server_config.user_headers,
                status=each.status,
            )
            for each in await sika.connections.every(caller)
        ]
    )


@router.get("/callback/{provider}", status_code=302)
async def finish_mcp_authorization(
    provider: Annotated[str, Path(description="A hash of the authorization server's issuer.")],
    request: Request,
    caller: Caller,
    sika: Sika,
    state: str = "",
) -> Response:
    """Where an authorization server sends the browser back to. A failure leads to the settings page."""
    try:
        page = await sika.connections.finish_oauth(caller, state, str(request.url))
    except ConflictError as error:
        audit("mcp_connection_failed", user=caller.email, reason=str(error)[:500])
        page = f"{_PAGE}?{urlencode({'error': error.code})}"
    return RedirectResponse(page, 302)


@router.post("/{name:path}/authorize")
async def begin_mcp_authorization(
    name: ServerName, body: AuthorizationIn, request: Request, caller: Caller, sika: Sika
) -> AuthorizationOut:
    callback = f"{public_origin(request)}{router.prefix}/callback"
    return AuthorizationOut(url=await sika.connections.begin_oauth(caller, name, callback, body.next))


@router.put("/{name:path}", status_code=204)
async def set_mcp_headers(name: ServerName, body: HeaderValues, caller: Caller, sika: Sika) -> None:
    """The values are stored only if the server accepts them, and cannot be read back."""
    await sika.connections.set_headers(caller, name, body.headers)


@router.delete("/{name:path}", status_code=204)
async def disconnect_mcp_server(name: ServerName, caller: Caller, sika: Sika) -> None:
    """Deletes the caller's credentials, and asks an authorization server to revoke its tokens."""
    await sika.connections.disconnect(caller, name)
