"""Two nodes behind nginx, and what goes wrong with them."""

import asyncio
import signal
from collections import namedtuple
from contextlib import asynccontextmanager, contextmanager, suppress

import httpx
import psutil
import psycopg
import pytest
from redis import Redis
from support import documents
from support.chat import Chat, contents, new_thread, streamed_text
from support.nginx import Nginx
from support.scripted_model import Reply, words
from support.server import Server, eventually, free_port, run_cli, wait_until
from support.services import cluster_config

WHOLE = "".join(words(20))
STALL = 3
Nodes = namedtuple("Nodes", "a b front")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, base_config, postgres, redis):
    folder, backend = tmp_path_factory.mktemp("cluster"), cluster_config(postgres, redis)
    backend["database"] = postgres.new_schema() | {"stall_seconds": STALL}
    config = base_config | {"runs": {"drain_seconds": 0, "sweep_seconds": 1}}
    a, b = (Server(folder, config, backend=backend) for _ in range(2))
    front = Nginx(folder, [a.port, b.port]).start()
    yield Nodes(a, b, front)
    front.stop()
    a.close()
    b.close()


@pytest.fixture
async def nodes(cluster):
    """The first time, both start together on an empty database."""
    down = [node for node in cluster[:2] if not node.process or node.process.poll() is not None]
    for node in down:
        node.launch()
    for node in down:
        node.wait_until_up()
    return cluster


@contextmanager
def paused(node):
    node.process.send_signal(signal.SIGSTOP)
    try:
        # On a busy machine the signal takes a while, in which the node could still take a job.
        wait_until(lambda: psutil.Process(node.process.pid).status() == psutil.STATUS_STOPPED)
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)


async def through(nodes, place, chat=None):
    client = await nodes.a.client(url=place.url)
    return Chat(client, chat.id) if chat else await Chat.open(client)


async def begun_on_a(nodes, *scripts):
    """A chat and its run for each script."""
    chats = [await through(nodes, nodes.a) for _ in scripts]
    with paused(nodes.b):
        runs = [await chat.start(script) for chat, script in zip(chats, scripts, strict=True)]
        await eventually(lambda: all(script.requests for script in scripts))
    return [*zip(chats, runs, strict=True)]


def napping(model, log, tool="nap", seconds=60, **more):
    return model.script(Reply(calls=[(tool, {"seconds": seconds, "log": str(log), **more})]), "Noted.")


async def test_a_run_on_one_node_is_joined_cancelled_and_followed_up_on_the_other(nodes, model):
    script, next_one = model.script(Reply(words(20), pause_after=5)), model.script("Next.")
    ((chat, run_id),) = await begun_on_a(nodes, script)
    on_b = await through(nodes, nodes.b, chat)
    seen = await on_b.follow(run_id, until="w4")
    rest = asyncio.create_task(on_b.follow(run_id, last_event_id=seen[-1].id))
    await on_b.cancel(run_id)
    await on_b.cancel(run_id)
    assert [(event.event, event.data["status"]) for event in await rest] == [("end", "interrupted")]
    assert contents(await on_b.say(next_one)) == [script.text, "".join(words(5)), next_one.text, "Next."]


async def test_values_reach_the_other_node_whole_and_cross_redis_once(nodes, model, redis):
    chat, text = await Chat.open(await nodes.a.client()), "x" * 5000
    steps = [Reply(text, calls=[("add", {"a": step, "b": 1})], gap=0.02) for step in range(20)]
    run_id = await chat.start(model.script(*steps, "Done."))
    there = Chat(await nodes.b.client(await nodes.a.token()), chat.id)
    states = [
        part.data
        async for part in there.client.runs.join_stream(chat.id, run_id, stream_mode="values")
        if part.event == "values"
    ]
    final = await chat.join(run_id)
    assert [state["messages"] for state in states] == [final["messages"][:count] for count in range(1, 43)]
    with Redis.from_url(redis.url) as client:
        held = sum(len(fields[b"events"]) for _, fields in client.xrange(f"sika:run:{run_id}"))
    assert held < 8 * 20 * len(text)  # Other modes have it too. Whole, the values alone are 21 times that.
    # Each node goes on from what the other has added to the transcript that it keeps in memory.
    for each in (there, chat, there):
        before = await each.contents()
        assert (await each.say(model.script("More.")))["messages"][len(before) - 1]["content"] == before[-1]
    assert await chat.contents() == await there.contents()


async def test_tokens_come_through_nginx_as_they_are_made(nodes, model):
    reply = Reply(words(20), pause_after=5)
    ((chat, run_id),) = await begun_on_a(nodes, model.script(reply))
    in_front = await through(nodes, nodes.front, chat)
    heads = [await in_front.follow(run_id, until="w4") for _ in range(4)]
    reply.resume.set()
    for head in heads:
        rest = await in_front.follow(run_id, last_event_id=head[-1].id)
        assert streamed_text(head + rest) == WHOLE


async def test_runs_sent_to_both_nodes_at_once_take_turns(nodes, model):
    on_a = await through(nodes, nodes.a)
    chats, scripts = [on_a, await through(nodes, nodes.b, on_a)] * 4, [model.script() for _ in range(8)]
    await asyncio.gather(
        *(chat.say(script, multitask_strategy="enqueue") for chat, script in zip(chats, scripts, strict=True))
    )
    said = await on_a.contents()
    assert (sorted(said[::2]), said[1::2]) == (sorted(script.text for script in scripts), ["Hello."] * 8)


async def test_a_cron_fires_once_for_each_tick(nodes, model):
    client = await nodes.a.client()
    thread_id = await new_thread(client)
    cron = await client.crons.create_for_thread(
        thread_id, "lead_agent", schedule="* * * * * *", input=model.script().input
    )
    ticks = f"SELECT date_trunc('second', created_at) FROM runs WHERE thread_id = '{thread_id}'"
    await eventually(lambda: len(nodes.a.sql(ticks)) >= 2)
    await client.crons.delete(cron["cron_id"])
    assert len(fired := nodes.a.sql(ticks)) == len(set(fired))


async def test_a_job_that_never_reached_its_worker_is_handed_out_again(nodes, model):
    chat = await through(nodes, nodes.a)
    run_id = await chat.start(model.script("Found."), after_seconds=3600)
    # What a fetch leaves when the connection breaks before its answer.
    nodes.a.sql(
        "UPDATE procrastinate_jobs SET status = 'doing', worker_id = "
        "(SELECT id FROM procrastinate_workers ORDER BY last_heartbeat DESC LIMIT 1) "
        f"WHERE args ->> 'run_id' = '{run_id}'"
    )
    assert contents(await asyncio.wait_for(chat.join(run_id), 20))[-1] == "Found."
    await eventually(
        lambda: not nodes.a.sql("SELECT id FROM procrastinate_jobs UNION SELECT id FROM procrastinate_events")
    )


async def test_edits_of_the_extensions_on_both_nodes_are_all_kept(nodes):
    a, b = [await node.http(await nodes.a.token()) for node in nodes[:2]]
    for enabled in (False, True) * 3:
        await asyncio.gather(
            a.put("/skills/data-analysis", json={"enabled": enabled}),
            b.put("/skills/research-report", json={"enabled": enabled}),
        )
        skills = {skill["name"]: skill["enabled"] for skill in (await a.get("/skills")).json()["skills"]}
        assert skills["data-analysis"] == skills["research-report"] == enabled


async def test_an_upload_is_replaced_on_one_node_while_the_other_converts_it(nodes):
    on_a = await through(nodes, nodes.a)
    on_b = await through(nodes, nodes.b, on_a)
    first = asyncio.create_task(on_a.upload(("a.pdf", documents.pdf("Old.", pages=1000)), wait=True))

    def converters():
        with suppress(psutil.Error):  # Another child has just ended.
            children = psutil.Process(nodes.a.process.pid).children()
            return [child for child in children if "sika.documents.process" in child.cmdline()]

    (converter,) = await eventually(converters)
    converter.suspend()
    try:
        await on_b.upload(("a.pdf", b"No PDF."), wait=True)
    finally:
        converter.resume()
    await first
    assert [copy.name for copy in nodes.a.user_data(on_a.id).glob("uploads/.converted/*")] == ["a.pdf.failed"]


async def test_a_step_that_outlasts_the_lease_runs_once(nodes, model, tmp_path):
    """`hog` blocks the event loop itself."""
    logs = {tool: tmp_path / tool for tool in ("nap", "block", "hog")}
    gate = tmp_path / "gate"
    scripts = [napping(model, logs[tool], tool, STALL * 1.5) for tool in ("nap", "block")]
    runs = await begun_on_a(nodes, *scripts, napping(model, logs["hog"], "hog", STALL * 1.5, gate=str(gate)))
    await eventually(lambda: all(log.exists() for log in logs.values()))
    gate.touch()
    for chat, run_id in runs:
        assert contents(await chat.join(run_id))[-2:] == ["rested", "Noted."]
        assert (await chat.run(run_id))["attempt"] == 1
    assert [log.read_text().count("ran") for log in logs.values()] == [1, 2, 1]  # `block` notes its end too.


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_the_other_node_continues_the_runs_of_one_that_ends(nodes, model, tmp_path, how):
    reply, log = Reply(words(20), pause_after=5), tmp_path / "nap.log"
    scripts = [model.script(reply), napping(model, log), napping(model, tmp_path / "cancelled.log")]
    (talking, talk_id), (working, work_id), (cancelled, cancelled_id) = await begun_on_a(nodes, *scripts)
    queued_id = await talking.start(queued := model.script("Queued."), multitask_strategy="enqueue")
    talking, working, cancelled = [await through(nodes, nodes.b, c) for c in (talking, working, cancelled)]
    seen = await talking.follow(talk_id, until="w4")
    following = asyncio.create_task(talking.follow(talk_id, last_event_id=seen[-1].id))
    await eventually(log.exists)

    nodes.a.stop(how)
    await cancelled.cancel(cancelled_id, "rollback")
    await eventually(lambda: len(scripts[0].requests) > 1)
    reply.resume.set()

    events = await following
    assert [event.event for event in events[:3]] == ["gap", "values", "metadata"]
    assert (events[2].data["attempt"], streamed_text(events)) == (2, WHOLE)
    talking = await through(nodes, nodes.front, talking)
    assert contents(await talking.join(queued_id)) == [scripts[0].text, WHOLE, queued.text, "Queued."]
    *_, result, answer = contents(await working.join(work_id))
    assert ("outcome is unknown" in result, answer, log.read_text()) == (True, "Noted.", "ran\n")
    assert (await cancelled.contents(), await cancelled.status()) == ([], "idle")


async def test_a_node_that_was_only_paused_writes_nothing_once_it_is_replaced(nodes, model, tmp_path):
    log = tmp_path / "nap.log"
    reply = Reply("Calling.", calls=[("nap", {"seconds": 0, "log": str(log)})], pause_after=0)
    script = model.script(reply, "Done.")
    (on_a, run_id), (undone, undone_id) = await begun_on_a(
        nodes, script, model.script(Reply("Never.", pause_after=0))
    )
    on_b, undone = [await through(nodes, nodes.b, chat) for chat in (on_a, undone)]
    stored = " UNION ALL ".join(
        f"SELECT md5(CAST(t AS TEXT)) FROM {table} AS t WHERE thread_id = '{on_a.id}'"
        for table in ("checkpoints", "checkpoint_writes", "checkpoint_blobs", "runs", "threads", "messages")
    )
    async with on_a.client.http.client.stream("GET", f"/threads/{on_a.id}/runs/{run_id}/join") as waiting:
        with paused(nodes.a):
            reply.resume.set()  # Its call for the tool is there for A when it wakes.
            await undone.cancel(undone_id, "rollback")
            values = await on_b.join(run_id)
            # B's indexer has yet to clear this mark, which is in the thread's row.
            marked = f"SELECT 1 FROM threads WHERE thread_id = '{on_a.id}' AND unindexed > 0"
            await eventually(lambda: not nodes.b.sql(marked))
            before = sorted(nodes.b.sql(stored))
        await waiting.aread()  # Its reader gets the result, once A has given the run up.
    assert contents(waiting.json()) == contents(values) == [script.text, "Calling.", "rested", "Done."]
    assert (sorted(nodes.b.sql(stored)), log.read_text()) == (before, "ran\n")
    assert streamed_text(await on_b.follow(run_id)) == "Calling.Done."
    assert contents(await on_a.say(model.script("Again.")))[-1] == "Again."
    assert nodes.b.sql(f"SELECT title FROM threads WHERE thread_id = '{undone.id}'") == [(None,)]


async def test_a_node_that_wakes_takes_no_run_while_it_still_counts_as_dead(nodes, model):
    reply = Reply(words(20), pause_after=5)
    chat, script = await through(nodes, nodes.a), model.script(reply)
    await chat.say(model.script("First."))
    with paused(nodes.a):
        await asyncio.sleep(STALL + 1)
    with paused(nodes.b):
        run_id = await chat.start(script)
        await eventually(lambda: script.requests)
        counts_as_alive = nodes.a.sql(
            f"SELECT last_heartbeat > now() - interval '{STALL} seconds' "
            "FROM procrastinate_jobs AS job JOIN procrastinate_workers AS worker ON worker.id = worker_id "
            f"WHERE job.lock = '{chat.id}'"
        )
    reply.resume.set()
    assert counts_as_alive == [(True,)]
    assert (contents(await chat.join(run_id))[-1], (await chat.run(run_id))["attempt"]) == (WHOLE, 1)


@asynccontextmanager
async def paused_while_holding(nodes, table, request):
    """Pauses A while its request holds a thread, in the middle of a write to `table`."""
    settings = nodes.a.backend["database"]
    with psycopg.connect(settings["postgres_url"]) as db:
        db.execute(f'LOCK "{settings["postgres_schema"]}".{table} IN EXCLUSIVE MODE')
        sending = asyncio.create_task(request)
        waiting = f"SELECT 1 FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass"
        await eventually(lambda: nodes.a.sql(waiting))
        with paused(nodes.a):
            db.commit()
            yield sending


@pytest.mark.parametrize("edit", ["state", "prune"])
async def test_an_edit_on_a_paused_node_writes_nothing_once_its_thread_has_gone_on(nodes, model, edit):
    on_a = await through(nodes, nodes.a)
    on_b, http = await through(nodes, nodes.b, on_a), on_a.client.http.client
    await on_a.say(model.script("One."))
    request = (
        http.post(f"/threads/{on_a.id}/state", json={"values": model.script().input})
        if edit == "state"
        else http.post("/threads/prune", json={"thread_ids": [on_a.id], "strategy": "keep_latest"})
    )
    async with paused_while_holding(nodes, "checkpoints", request) as editing:
        await on_b.say(model.script("Two."))
        before = await on_b.client.threads.get_history(on_b.id, limit=100)
    assert (await editing).status_code == 503
    assert await on_b.client.threads.get_history(on_b.id, limit=100) == before


async def test_an_erasure_on_a_paused_node_spares_a_new_thread_with_the_same_id(nodes, model):
    on_a = await through(nodes, nodes.a)
    on_b = await through(nodes, nodes.b, on_a)
    await on_a.say(model.script("Old."))
    await on_a.upload(("a.txt", b"old"))
    request = on_a.client.http.client.delete(f"/threads/{on_a.id}")
    async with paused_while_holding(nodes, "restore_points", request) as erasing:
        await eventually(lambda: not nodes.b.sql(f"SELECT 1 FROM threads WHERE thread_id = '{on_a.id}'"))
        await new_thread(on_b.client, thread_id=on_b.id)
        await on_b.upload(("a.txt", b"new"))
        await on_b.say(script := model.script("New."))
    await erasing
    assert await on_b.contents() == [script.text, "New."]
    assert (nodes.b.user_data(on_b.id) / "uploads" / "a.txt").read_bytes() == b"new"


async def are_ready(nodes, status):
    async with httpx.AsyncClient(verify=False) as http:
        return all([(await http.get(f"{node.url}/ready")).status_code == status for node in nodes[:2]])


async def test_a_freeze_of_postgres_costs_no_node_its_runs(nodes, model, postgres):
    reply = Reply(words(20), pause_after=5)
    ((chat, run_id),) = await begun_on_a(nodes, model.script(reply))
    await chat.follow(run_id, until="w4")
    on_b = await through(nodes, nodes.b, chat)

    async def has_nothing_left_to_write():
        """The checkpoint trails the first tokens."""
        return (await on_b.state())["next"] == ["model"]

    await eventually(has_nothing_left_to_write)
    with postgres.frozen():
        await asyncio.sleep(STALL)  # As long as it takes for a silent node to count as dead.
    assert await are_ready(nodes, 200)
    reply.resume.set()
    assert (contents(await chat.join(run_id))[-1], (await chat.run(run_id))["attempt"]) == (WHOLE, 1)


async def test_postgres_restarts(nodes, model, postgres, tmp_path):
    reply, log = Reply(words(20), pause_after=5), tmp_path / "nap.log"
    scripts = [model.script(reply), napping(model, log, seconds=1)]
    (talking, talk_id), (working, work_id) = await begun_on_a(nodes, *scripts)
    talking, http = await through(nodes, nodes.front, talking), await nodes.a.http(url=nodes.front.url)
    await eventually(log.exists)
    postgres.stop()
    try:
        reply.resume.set()
        refused = await http.post("/threads", json={})
        assert (refused.status_code, "PostgreSQL" in refused.json()["detail"]) == (503, True)
        assert await are_ready(nodes, 503)
        assert (await http.get(f"{nodes.a.url}/health")).is_success
        await eventually(lambda: f"Run {talk_id} was cut short" in nodes.a.log)
    finally:
        postgres.start()
    assert contents(await talking.join(talk_id)) == [scripts[0].text, WHOLE]
    assert (contents(await working.join(work_id))[-1], log.read_text()) == ("Noted.", "ran\n")
    assert await are_ready(nodes, 200)


async def test_redis_restarts_empty(nodes, model, redis):
    during, after = Reply(words(20), pause_after=5), Reply(words(20), pause_after=5)
    (first, first_id), (second, second_id) = await begun_on_a(nodes, *map(model.script, (during, after)))
    first, second = [await through(nodes, nodes.b, chat) for chat in (first, second)]
    seen = [], []
    readers = [
        asyncio.create_task(first.follow(first_id, into=seen[0])),
        asyncio.create_task(second.follow(second_id, into=seen[1])),
    ]
    await eventually(lambda: all("w4" in streamed_text(events) for events in seen))
    redis.stop()
    try:
        await eventually(lambda: are_ready(nodes, 503))
        refused = await first.client.http.client.post("/runs/stream", json={"input": model.script().input})
        assert (refused.status_code, "Redis" in refused.json()["detail"]) == (503, True)
        during.resume.set()
        *_, gap, values, end = await readers[0]
        assert (gap.event, contents(values.data)[-1], end.data["status"]) == ("gap", WHOLE, "success")
    finally:
        redis.start()
    await eventually(lambda: are_ready(nodes, 200))
    after.resume.set()
    assert streamed_text(await readers[1]) == WHOLE
    assert streamed_text(await first.stream(model.script("Back."))) == "Back."


async def test_a_worker_alone_and_several_processes_on_one_port(nodes, model):
    worker, several = (Server(nodes.a.folder, arguments=["--workers", "2"]) for _ in range(2))
    worker.arguments = ["worker"]
    chat, reply = await through(nodes, nodes.a), Reply("By the worker.", pause_after=0)
    run_id = await chat.start(model.script(reply))
    nodes.a.stop()
    nodes.b.stop()
    reply.resume.set()
    try:
        worker.launch()
        await eventually(
            lambda: nodes.a.sql(f"SELECT 1 FROM runs WHERE run_id = '{run_id}' AND status = 'success'")
        )
        worker.stop()
        several.start()
        await eventually(lambda: several.log.count("Sika is ready") == 2)
        psutil.Process(several.process.pid).children()[0].kill()
        await eventually(lambda: several.log.count("Sika is ready") == 3)
        assert (
            contents(await (await through(nodes, several, chat)).say(model.script()))[1] == "By the worker."
        )
        copies = psutil.Process(several.process.pid).children()
        several.stop()
        assert (worker.process.poll(), several.process.poll()) == (0, 0)
        assert [copy.is_running() for copy in copies] == [False, False]
    finally:
        worker.close()
        several.close()


async def test_a_process_that_cannot_start_again_leaves_the_others_running(
    tmp_path, base_config, postgres, redis, model
):
    backend = cluster_config(postgres, redis)
    server = Server(tmp_path, base_config, arguments=["--workers", "2"], backend=backend).start()
    try:
        await eventually(lambda: server.log.count("Sika is ready") == 2)
        chat = await Chat.open(await server.client())
        doomed, survivor = psutil.Process(server.process.pid).children()
        server.configure(runs={"max_attempts": "many"})
        doomed.kill()
        await eventually(lambda: server.log.count("sika: ") >= 2 or server.process.poll() is not None)
        assert contents(await chat.say(model.script("Still here.")))[-1] == "Still here."
        server.configure()
        await eventually(lambda: server.log.count("Sika is ready") == 3)
        assert survivor.is_running()
        server.stop()
        assert server.process.poll() == 0
    finally:
        server.close()


@pytest.mark.parametrize(
    ("arguments", "config", "cause"),
    [
        (["--workers", "2"], {}, "`--workers` needs `database.backend: postgres`"),
        ([], {"stream_bridge": {"type": "redis", "redis_url": "redis://x"}}, "SQLite serves only one"),
        ([], {"database": {"backend": "postgres"}}, "needs a `postgres_url`"),
        ([], {"database": {"backend": "postgres", "postgres_url": "secret"}}, "expected postgresql://"),
    ],
)
def test_a_combination_that_cannot_work_is_refused(tmp_path, arguments, config, cause):
    server = Server(tmp_path, config, arguments=arguments)
    result = run_cli(tmp_path, *server.arguments)
    assert (result.returncode, cause in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_a_node_with_a_home_of_its_own_or_no_services_is_refused(nodes, tmp_path):
    shared, nowhere = nodes.a.backend, f"127.0.0.1:{free_port()}"
    for home, changes, cause in (
        (tmp_path, {}, "another home folder"),
        (
            nodes.a.home,
            {"stream_bridge": {"redis_url": f"redis://:secret@{nowhere}"}},
            "Cannot use the Redis",
        ),
        (
            nodes.a.home,
            {"database": {"postgres_url": f"postgresql://a:secret@{nowhere}/b"}},
            "Cannot open the",
        ),
    ):
        server = Server(tmp_path, changes, backend=shared, arguments=["--home", str(home)])
        said = run_cli(tmp_path, *server.arguments).stderr
        assert (cause in said, "secret" in said, "Traceback" in said) == (True, False, False), said
    Server(tmp_path, {"middleware": {"sandbox": {"enabled": False}}}, backend=shared)
    assert "FAIL  database: The database goes with another home" in run_cli(tmp_path, "doctor").stdout
    assert "ok    database: Redis answers" in run_cli(tmp_path, "doctor", "--home", str(nodes.a.home)).stdout
