"""An `Auth` whose handler refuses runs to whoever is listed in the file `$BARRED`, and stamps all others.

With `$FILTERED`, a user reaches only the threads that were stamped as theirs when they were made.
"""

import asyncio
import os
from pathlib import Path

from langgraph_sdk import Auth

auth = Auth()


@auth.on.threads.create_run
async def unless_barred(ctx, value):
    if ctx.user.identity in await asyncio.to_thread(Path(os.environ["BARRED"]).read_text):
        raise Auth.exceptions.HTTPException(403, "You are barred.")
    value["kwargs"]["context"]["stamps"] = [*value["kwargs"]["context"].get("stamps", ()), ctx.user.identity]


@auth.on.threads
async def by_owner(ctx, value):
    if ctx.action == "create":
        value["metadata"]["owner"] = ctx.user.identity
    return {"owner": ctx.user.identity} if os.getenv("FILTERED") else None


@auth.on.assistants.create
async def no_names_in_capitals(ctx, value):
    return not value["name"].isupper()
