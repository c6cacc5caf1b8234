"""Schedules that deliver to a chat app, and that are due when a test says so."""

from support.server import eventually


async def delivering(http, text, thread_id=None):
    """Makes a schedule that delivers to the user's only link."""
    (link,) = (await http.get("/channels/connections")).json()["connections"]
    fields = {"input": {"messages": [{"role": "user", "content": text}]}, "deliver_to": link["id"]}
    under = f"/threads/{thread_id}" if thread_id else ""
    made = await http.post(f"{under}/runs/crons", json=fields | {"schedule": "@yearly"})
    return f"/runs/crons/{made.raise_for_status().json()['cron_id']}"


async def tick(server, path):
    """Makes a schedule due, and waits until the tick is used up."""
    which = f"cron_id = '{path.rpartition('/')[2]}'"
    server.sql(f"UPDATE crons SET next_run_date = '2020-01-01 00:00:00' WHERE {which}")
    await eventually(
        lambda: server.sql(f"SELECT 1 FROM crons WHERE {which} AND next_run_date > '2021-01-01'")
    )
