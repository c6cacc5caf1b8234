"""An `Auth` whose credential is `Team NAME TEAM`. A team shares its threads."""

from graphs import one_node
from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization, path_params, method):
    scheme, name, team = [*(authorization or "").split(), "", "", ""][:3]
    if scheme != "Team":
        raise Auth.exceptions.HTTPException(401, "Name your team.")
    if path_params.get("thread_id") == "sealed":
        raise Auth.exceptions.HTTPException(403, f"No {method} on that thread.")
    return {"identity": name, "team": team, "permissions": [] if name == "reader" else ["write"]}


@auth.on.threads
async def by_team(ctx, value):
    if ctx.action not in ("read", "search") and "write" not in ctx.permissions:
        return False
    team = {"team": getattr(ctx.user, "team", "staff")}
    value.setdefault("metadata", {}).update(team)
    return team


@auth.on.assistants
async def own_or_public(ctx, value):
    if ctx.user.identity in ("reader", "runner"):
        raise Auth.exceptions.HTTPException(403, "Assistants are not for you.")
    own = {"maker": ctx.user.identity}
    value.setdefault("metadata", {}).update(own)
    return {"$or": [own, {"for": {"$contains": ctx.user.team}}]} if ctx.action in ("read", "search") else own


@auth.on.crons
async def crons_by_team(ctx, value):
    team = {"team": ctx.user.team}
    value.get("payload", {}).setdefault("metadata", {}).update(team)
    return team


@auth.on.store.put
async def under_team(ctx, value):
    value["namespace"] = (ctx.user.team, *value["namespace"])


async def tell(state, config):
    user = config["configurable"]["langgraph_auth_user"]
    return {"trail": [f"{user.identity} of {user['team']}"]}


whoami = one_node(tell).compile()
