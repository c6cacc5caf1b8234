"""Schedules that deliver to a chat app."""


async def delivering(http, text, thread_id=None):
    """Makes a schedule that delivers to the user's only link."""
    (link,) = (await http.get("/channels/connections")).json()["connections"]
    fields = {"input": {"messages": [{"role": "user", "content": text}]}, "deliver_to": link["id"]}
    under = f"/threads/{thread_id}" if thread_id else ""
    made = await http.post(f"{under}/runs/crons", json=fields | {"schedule": "@yearly"})
    return f"/runs/crons/{made.raise_for_status().json()['cron_id']}"
