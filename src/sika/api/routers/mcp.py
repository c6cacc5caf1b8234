"""MCP servers, for admins."""

from functools import partial

from pydantic import AliasChoices, BaseModel, Field

from sika.api.dependencies import Admin, FreshExtensions, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.auth.audit import audit
from sika.extensions.mcp.config import masked_servers, replace_servers, set_server_enabled
from sika.extensions.mcp.servers import Status
from sika.storage.records import Json

router = new_router("mcp", "/mcp")


class McpConfig(Body):
    mcp_servers: dict[str, Json] = Field(
        validation_alias=AliasChoices("mcp_servers", "mcpServers"),
        description="Every server, by name. A secret reads back as `***`, and that keeps it when sent again.",
    )


class McpConfigIn(McpConfig):
    renamed: dict[str, str] = Field(
        default={}, description="New names by stored name. Each keeps its secrets."
    )


class McpSwitch(Body):
    server_name: str
    enabled: bool


class ToolOut(BaseModel):
    name: str
    description: str


class ServerStatus(BaseModel):
    status: Status
    error: str | None
    code: str | None = Field(description="The cause of the `error`.")
    warnings: list[str] = Field(description="Which tools are left out, and why.")
    tools: list[ToolOut]


class McpStatus(BaseModel):
    servers: dict[str, ServerStatus]
    error: str | None = Field(description="Why the last edit of extensions_config.json did not take effect.")


@router.get("/config")
async def get_mcp_config(_: Admin, extensions: FreshExtensions) -> McpConfig:
    return McpConfig(mcp_servers=masked_servers(extensions.file.document))


@router.put("/config")
async def replace_mcp_config(
    body: McpConfigIn, admin: Admin, extensions: FreshExtensions, sika: Sika
) -> McpConfig:
    """Servers that are left out are removed. Waits for new ones to connect, up to `mcp.api_wait_seconds`."""
    allowed = sika.config.settings.mcp.allowed_commands
    before = extensions.file.document
    async with extensions.mcp.wait_for_new_servers():
        await extensions.edit(
            partial(replace_servers, given=body.mcp_servers, renamed=body.renamed, allowed=allowed)
        )
        await sika.connections.follow_servers(admin, before, extensions.file.document, body.renamed)
        audit("mcp_servers_replaced", by=admin.email, servers=list(body.mcp_servers))
    return McpConfig(mcp_servers=masked_servers(extensions.file.document))


@router.patch("/config")
async def switch_mcp_server(body: McpSwitch, admin: Admin, extensions: FreshExtensions) -> McpConfig:
    async with extensions.mcp.wait_for_new_servers():
        await extensions.edit(partial(set_server_enabled, name=body.server_name, enabled=body.enabled))
        audit("mcp_server_switched", by=admin.email, server=body.server_name, enabled=body.enabled)
    return McpConfig(mcp_servers=masked_servers(extensions.file.document))


@router.get("/status")
async def mcp_status(_: Admin, extensions: FreshExtensions, check: bool = False) -> McpStatus:
    """With `check`, it first finds out whether the connected servers still answer."""
    if check:
        await extensions.mcp.check()
    servers = {
        name: ServerStatus(
            status="connecting" if server.is_being_checked else server.status,
            error=server.error,
            code=server.error_code,
            warnings=server.warnings,
            tools=[ToolOut(name=tool.name, description=tool.description) for tool in server.tools.values()],
        )
        for name, server in extensions.mcp.servers.items()
    }
    return McpStatus(servers=servers, error=extensions.file.error)


@router.post("/cache/reset")
async def reset_mcp_cache(_: Admin, extensions: FreshExtensions) -> dict[str, bool | str]:
    """Close every connection once its calls are over, and list the tools again."""
    async with extensions.mcp.wait_for_new_servers():
        extensions.mcp.reset()
    return {"success": True, "message": "The MCP servers were started afresh. See /api/mcp/status."}
