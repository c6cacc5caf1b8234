"""Schedules that are due when a test says so."""

from support.server import eventually


async def tick(server, cron):
    """Makes a schedule due, and waits until the tick is used up. `cron` is its id or its route."""
    which = f"cron_id = '{cron.rpartition('/')[2]}'"
    server.sql(f"UPDATE crons SET next_run_date = '2020-01-01 00:00:00' WHERE {which}")
    await eventually(
        lambda: server.sql(f"SELECT 1 FROM crons WHERE {which} AND next_run_date > '2021-01-01'")
    )
