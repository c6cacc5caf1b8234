"""Metrics, traces and logs."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from prometheus_client.parser import text_string_to_metric_families
from support.chat import Chat
from support.scripted_model import Reply
from support.server import PROJECT, eventually, free_port

from sika.telemetry.metrics import Metrics, SharedMetrics


class Figures:
    def __init__(self, text):
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def __call__(self, name, **labels):
        return sum(s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items())


async def scrape(server):
    async with await server.http(prefix="") as http:
        return Figures((await http.get("/metrics")).text)


@pytest.mark.both_backends
async def test_metrics_follow_runs_through_the_queue(server, chat, model):
    async def growth(name, **labels):
        return (await scrape(server))(name, **labels) - before(name, **labels)

    before = await scrape(server)
    silent, halted = Reply("One.", pause_after=0), Reply(["Two ", "words."], pause_after=1)
    await chat.start(script := model.script(silent))
    second = await chat.start(model.script(halted), multitask_strategy="enqueue")
    delayed = await chat.start(model.script(), multitask_strategy="enqueue", after_seconds=600)
    await eventually(lambda: script.requests)
    for state in ("running", "queued", "delayed"):
        assert await growth("sika_runs_active", state=state) == 1
    # The model has sent the chunk that names the role, which is no token.
    assert await growth("sika_time_to_first_token_seconds_count") == 0

    silent.resume.set()
    await chat.follow(second, until="Two")
    assert await growth("sika_time_to_first_token_seconds_count") == 2
    halted.resume.set()
    await chat.join(second)
    await chat.cancel(delayed)
    assert await growth("sika_time_to_first_token_seconds_count") == 2
    assert await growth("sika_queue_wait_seconds_count") == 2
    assert (
        0 < await growth("sika_queue_wait_seconds_sum") < await growth("sika_time_to_first_token_seconds_sum")
    )
    assert await growth("sika_runs_total", graph="lead_agent", status="success") == 2
    assert await growth("sika_tokens_total", model="scripted", direction="input") == 14
    assert await growth("sika_tokens_total", model="scripted", direction="output") == 6
    await eventually(lambda: growth("sika_loop_lag_seconds_count"))


async def test_a_listed_user_may_read_metrics_and_is_no_admin(server):
    reader = await server.new_user()
    server.configure(metrics={"readers": [reader.email.upper()]})
    async with await server.http(reader.token, prefix="") as http:
        assert Figures((await http.get("/metrics")).text)("process_resident_memory_bytes") > 0
        assert (await http.get("/api/config/status")).status_code == 403


def test_any_process_answers_for_all_that_are_alive(tmp_path):
    metrics = {name: Metrics() for name in ("api.example-1", "worker-2", "dead-3")}
    boards = {name: SharedMetrics(tmp_path, each.registry, name) for name, each in metrics.items()}
    for name, board in boards.items():
        metrics[name].runs.labels("graph", "success").inc()
        board.publish()
    os.utime(tmp_path / "metrics" / "dead-3.json", (0, 0))
    (tmp_path / "metrics" / "torn-4.json").write_text('[{"name"')
    metrics["worker-2"].runs.labels("graph", "success").inc()

    # Once one process has told its newest figures, no other tells older ones.
    for asked in ("worker-2", "api.example-1"):
        figures = Figures(boards[asked].exposition({"running": 5}).decode())
        assert [figures("sika_runs_total", process=name) for name in metrics] == [1, 2, 0]
        assert figures("sika_runs_active") == 5
    boards["worker-2"].clear_stale()
    assert not (tmp_path / "metrics" / "dead-3.json").exists()


@pytest.mark.parametrize(
    ("given", "is_kept"),
    [(b"trace-7.a:b", True), (b"two words", False), (b"caf\xe9", False), (b"x" * 129, False)],
)
def test_a_callers_request_id_is_kept_only_if_it_is_plain(server, given, is_kept):
    answer = httpx.get(f"{server.url}/api/models", headers={"X-Request-ID": given}, verify=False)
    assert answer.status_code == 401
    assert (
        answer.headers["X-Request-ID"].encode() == given
        if is_kept
        else answer.headers["X-Request-ID"].isalnum()
    )
    assert len(answer.headers["X-Request-ID"]) <= 32


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            mock.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    mock = ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
    mock.posts = []
    threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
    yield mock
    mock.shutdown()
    mock.server_close()


def spans_in(posts):
    exports = [ExportTraceServiceRequest.FromString(body) for _, _, body in posts]
    scopes = [scope for export in exports for part in export.resource_spans for scope in part.scope_spans]
    return [span for scope in scopes for span in scope.spans]


def attributes(span):
    return {pair.key: pair.value.ListFields()[0][1] for pair in span.attributes}


@pytest.mark.slow
async def test_traces_and_json_logs_lead_from_a_request_to_its_run(own_server, model, collector):
    otel = {"endpoint": f"http://127.0.0.1:{collector.server_port}", "headers": {"x-key": "collector-key"}}
    graphs = ["--graphs", str(PROJECT / "langgraph.json")]
    environment = {"MODEL_URL": model.url}
    server = own_server(log_format="json", otel=otel, colour="red", arguments=graphs, environment=environment)
    chat, http = await Chat.open(await server.start().client()), await server.http(prefix="")
    calls = [("add", {"a": 1, "b": 2}), ("misbehave", {"how": "raise"})]
    script = model.script(
        Reply(calls=calls), Reply("The provider is unwell.", status=400), text="Confidential."
    )
    headers = {"X-Request-ID": "request-1", "traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    await chat.join(run_id := await chat.start(script, headers=headers))
    await http.get("/api/one%0Atwo%E2%80%A8?token=Confidential")
    crashed = await http.get("/crash")
    server.stop()

    printed = ("Sika is ready", "There is no admin")
    lines = [json.loads(line) for line in server.log.splitlines() if not line.startswith(printed)]
    assert "colour" in lines[0]["message"]
    of_request = [line for line in lines if line.get("request_id") == "request-1"]
    assert [(line["message"], line.get("run_id")) for line in of_request] == [
        ("run accepted", run_id),
        ("request", None),
    ]
    of_run = [line for line in lines if line.get("run_id") == run_id and "request_id" not in line]
    assert (of_run[0]["message"], of_run[-1]["message"], of_run[-1]["status"]) == (
        "run started",
        "run ended",
        "error",
    )
    assert any("The provider is unwell." in line["message"] for line in of_run)
    assert "/api/one\ntwo\u2028" in [line.get("path") for line in lines]
    (crash,) = [line for line in lines if "on purpose" in line.get("exception", "")]
    assert (crashed.status_code, crashed.headers["X-Request-ID"]) == (500, crash["request_id"])

    assert {(path, sent["x-key"]) for path, sent, _ in collector.posts} == {("/v1/traces", "collector-key")}
    assert "Confidential" not in server.log + str(collector.posts)
    spans = spans_in(collector.posts)
    (request,) = [span for span in spans if span.trace_id.hex() == "a" * 32]
    assert (request.name, attributes(request)["sika.run_id"]) == (
        "POST /api/threads/{thread_id}/runs",
        run_id,
    )
    (run,) = [span for span in spans if span.name == "run lead_agent"]
    assert (attributes(run)["sika.run_id"], run.trace_id.hex()) == (run_id, of_run[0]["trace_id"])
    inside = [span for span in spans if span.parent_span_id == run.span_id]
    assert sorted((span.name, span.status.code == Status.STATUS_CODE_ERROR) for span in inside) == [
        ("chat scripted", False),
        ("chat scripted", True),
        ("execute_tool add", False),
        ("execute_tool misbehave", True),
    ]
    assert attributes(inside[0])["gen_ai.usage.input_tokens"] == 7
    server.forget_log()
