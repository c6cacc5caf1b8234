"""What the databases themselves hold to."""

import sqlite3

import psycopg
import pytest
from support.scripted_model import Reply

pytestmark = pytest.mark.both_backends


async def test_the_database_itself_allows_one_running_run_on_a_thread(server, chat, model):
    live = await chat.start(model.script(Reply(["a", "b"], pause_after=1)))
    queued = await chat.start(model.script(), multitask_strategy="enqueue")
    await chat.follow(live, until="a")
    with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)):
        server.sql(f"UPDATE runs SET status = 'running' WHERE run_id = '{queued}'")
    await chat.client.threads.delete(chat.id)
