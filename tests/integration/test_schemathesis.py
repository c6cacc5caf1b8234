"""No request makes the server fail. Every operation of the OpenAPI document is sent, as an admin:

- its example from support/examples.py, which has to succeed;
- what Schemathesis generates for it, valid and invalid, both whole and one field at a time;
- its example with an awkward value in one place, since a schema cannot describe free-form fields.

`FUZZ_DEPTH=20 FUZZ_SEED=7` sends twenty times as many, and different ones.
"""

import asyncio
import math
import os
import random
import re
from http.cookiejar import DefaultCookiePolicy
from itertools import takewhile
from urllib.parse import quote

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from pydantic.alias_generators import to_snake
from schemathesis import GenerationMode
from support import tools
from support.examples import AUTH, BY_NAME, BY_OPERATION, Things
from support.platforms.telegram import TOKEN, Telegram

DEPTH = int(os.environ.get("FUZZ_DEPTH", 1))
SEED = os.environ.get("FUZZ_SEED", "0")

# In free-form objects, Sika or LangGraph looks these up.
MEANINGFUL_KEYS = ("graph_id", "assistant_id", "checkpoint_id", "run_id", "step", "parents", "message_id")
AWKWARD = [
    *(None, True, [], {}, [None], [[]], [{}], {"": None}, {"\0": "\0"}, {"type": []}, {"a": 2**64 - 1}),
    *(0, -1, 1.5, 1e-320, 1e308, 2**31, 2**63, -(2**63), 2**64 - 1, 10**30),
    *("", " ", "\0", "a\0b", "\\u0000", "\r\n", "%", "'\"", "a/b", "../a", "$a", "{a}", "²", "😀", "\u2028"),
    *("9" * 5000, "é" * 200, "__end__", "0001-01-01T00:00:00+23:59", random.Random(0).randbytes(3000).hex()),
    *(dict.fromkeys(MEANINGFUL_KEYS, value) for value in ([{}], "\0", -1)),
]
# It is refused because there is an admin already.
NEVER_SUCCEEDS = {f"POST {AUTH}/initialize"}
JSON = "application/json"


def pinned(value, mock_url):
    """With every address and program that the server might use replaced, however its key is spelled."""
    if isinstance(value, list):
        return [pinned(item, mock_url) for item in value]
    if not isinstance(value, dict):
        return value
    safe = dict.fromkeys(("base_url", "webhook", "url", "server_url", "domain"), mock_url)
    safe |= {"command": "/no/such/program", "provider": "compatible", "bot_token": TOKEN}
    return {
        key: safe.get(to_snake(key), item) if isinstance(item, str) else pinned(item, mock_url)
        for key, item in value.items()
    }


def test_pinning_reaches_every_depth_and_spelling():
    body = [{"Webhook": "http://a", "params": {"serverUrl": "http://b", "command": "c", "url": 1, "n": "d"}}]
    inner = {"serverUrl": "mock", "command": "/no/such/program", "url": 1, "n": "d"}
    assert pinned(body, "mock") == [{"Webhook": "mock", "params": inner}]


def fields_of(operation):
    document = operation.schema.raw_schema
    (content,) = document["paths"][operation.path][operation.method]["requestBody"]["content"].values()
    name = content["schema"].get("$ref", "").rpartition("/")[2]
    return [*document["components"]["schemas"].get(name, {}).get("properties", ())]


def example_of(operation):
    """A request by its parts, and the places in it where a value can stand."""
    names = {
        "path": [parameter.name for parameter in operation.path_parameters],
        "query": [parameter.name for parameter in operation.query],
        "headers": [parameter.name for parameter in operation.headers],
        **({"body": fields_of(operation)} if operation.body else {}),
    }
    example = {part: {name: BY_NAME[name] for name in names[part] if name in BY_NAME} for part in names}
    for part, own in BY_OPERATION.get(operation.label, {}).items():
        example[part] = own if part == "body" else example[part] | own
    places = {(part, name) for part in names for name in names[part]}
    return example, sorted(places | {*places_in(example.get("body"), ("body",))} - {("body",)}, key=str)


def places_in(value, place):
    yield place
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places_in(item, (*place, key))


def replaced(value, place, new):
    if not place:
        return new
    copy, (key, *rest) = value.copy(), place
    copy[key] = replaced(value[key], rest, new) if rest else new
    return copy


def generated(operation, mode):
    """Bodies and queries alone: where any text is an id, the search for an invalid one takes seconds."""
    cases = []
    strategy = operation.as_strategy(
        mode,
        path_parameters={parameter.name: "x" for parameter in operation.path_parameters},
        headers={parameter.name: "x" for parameter in operation.headers},
    )

    @seed(f"{SEED} {operation.label}")
    @settings(max_examples=1 + DEPTH, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(strategy)
    def collect(case):
        cases.append(case)

    collect()
    return cases


def variants_of(operation, example, places):
    chance = random.Random(f"{SEED} {operation.label}")
    cases = generated(operation, GenerationMode.POSITIVE) if operation.body or operation.query else []
    for case in cases + (generated(operation, GenerationMode.NEGATIVE) if operation.body else []):
        whole = {"query": case.query or {}} | ({"body": case.body} if operation.body else {})
        yield example | whole
        # One unknown id would otherwise hide all the other fields behind its 404.
        for part, fields in whole.items():
            if isinstance(fields, dict) and isinstance(example[part], dict) and len(fields) > 1:
                name = chance.choice([*fields])
                yield replaced(example, (part, name), fields[name])
    changes = [(place, value) for place in places for value in AWKWARD]
    for place, value in chance.sample(changes, min(len(changes), math.ceil(len(places) * DEPTH / 3))):
        yield replaced(example, place, value)


class Fuzzer:
    def __init__(self, server, http, model):
        self.server, self.http, self.model = server, http, model
        self.things = Things(server, http, model)
        self.statuses = []
        self.faults = []
        self.refused_examples = {}

    def exercise(self, operation):
        example, places = example_of(operation)
        status, answer = self.send(operation, example)
        if status >= 400:
            self.refused_examples[operation.label] = answer
        for request in variants_of(operation, example, places):
            self.send(operation, request)
        if operation.method != "get":
            self.things.forget()
        if operation.path.startswith("/api/budgets"):  # One for everybody would refuse all later runs.
            self.server.sql("DELETE FROM budgets")
            self.things.forget()
        if operation.method != "get" and operation.path.startswith(("/api/config", "/api/channels")):
            self.server.configure()

    def send(self, operation, request):
        # Or a limit would soon refuse all the rest.
        if operation.path.startswith(AUTH):
            self.server.sql("DELETE FROM login_attempts")
        if operation.method == "post" and operation.path.endswith("/crons"):
            self.server.sql(
                "DELETE FROM crons WHERE cron_id IN (SELECT cron_id FROM crons LIMIT 1 OFFSET 50)"
            )
        options = self.encoded(operation, self.filled(request))
        try:
            with self.http.stream(operation.method, **options) as response:
                status, answer = response.status_code, b"".join(takewhile(is_news, response.iter_bytes()))
        except httpx.TransportError as error:
            status, answer = 599, error
        if status >= 500:
            self.faults.append(f"{operation.label}: {status} {answer!r} for {shortened(request)}")
        self.statuses.append(status)
        # What the next request names may be gone, busy or logged out.
        if status == 409 or (
            status < 300 and (operation.method == "delete" or "Authorization" in request["headers"])
        ):
            self.things.forget()
        if status == 201 and operation.path == "/api/config/models":
            self.server.configure()  # Each model makes every later edit slower.
        return status, answer

    def filled(self, value):
        if isinstance(value, dict):
            return {key: self.filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.filled(item) for item in value]
        named = re.fullmatch(r"\{([a-z]\w+)\}", value) if isinstance(value, str) else None
        return getattr(self.things, named[1], value) if named else value

    def encoded(self, operation, request):
        path = {name: quote(str(value), safe="") or "%20" for name, value in request["path"].items()}
        options = {
            "url": operation.path.format(**path),
            "params": {name: as_parameter(value) for name, value in request["query"].items()},
            "headers": {name: as_header(value) for name, value in request["headers"].items()},
        }
        if "body" not in request:
            return options
        body, media_type = request["body"], next(iter(operation.body)).media_type
        if operation.path.startswith("/api/config/models") and isinstance(body, dict):
            # Without one, a provider's own address would be used.
            body = body | {"base_url": ""} if body.get("base_url") is None else body
        body = pinned(body, self.model.url)
        if media_type == JSON and isinstance(body, dict | list | str | int | float):
            return options | {"json": body}
        if media_type == JSON or not isinstance(body, dict):
            # The first byte keeps it from being JSON that was not pinned.
            options["headers"]["Content-Type"] = media_type
            return options | {"content": b"\xff" + (body if isinstance(body, bytes) else b"")}
        if media_type == "multipart/form-data":
            return options | {
                "files": [part for name, value in body.items() for part in as_parts(name, value)]
            }
        return options | {"data": {name: as_parameter(value) for name, value in body.items()}}


def is_news(piece):
    """After a heartbeat there may never be more."""
    return piece != b"\n" and not piece.endswith(b": heartbeat\n")


def as_parameter(value):
    return [str(item) for item in value] if isinstance(value, list) else str(value)


def as_header(value):
    """Without what the client would refuse to send."""
    return re.sub(rb"[\0-\x1f]", b"", str(value).encode()).strip()


def as_parts(name, value):
    for file in value if isinstance(value, list) else [value]:
        filename, content = file if isinstance(file, list) and len(file) == 2 else ("file", file)
        content = getattr(content, "data", content)  # Schemathesis wraps its bytes.
        yield name, (str(filename), content if isinstance(content, bytes) else str(content).encode())


def shortened(request):
    return re.sub(r"(\w{60})\w+", r"\1...", repr(request))


def tracebacks_in(log):
    """Except for that of a run which reached the `recursion_limit` that it was given."""
    records = re.split(r"\n(?=\d{4}-)", log)
    return [record for record in records if "Traceback" in record and "GraphRecursionError" not in record]


@pytest.fixture
def fuzzer(own_server, model):
    telegram = Telegram()
    server = own_server(
        tools=[
            {"name": "present_files"},
            *(each for each in tools.ENTRIES if each["name"] in ("add", "ask")),
        ],
        server={"heartbeat_seconds": 0.05},
        mcp={"allowed_commands": []},
        auth={
            "local": {"allow_registration": True},
            "oidc": {"providers": {"work": {"issuer": model.url, "client_id": "sika"}}},
        },
        channels={
            "telegram": {"base_url": telegram.url},
            "slack": {"base_url": telegram.url},
            "feishu": {"domain": telegram.url},
        },
    ).start()
    headers = {"Authorization": f"Bearer {asyncio.run(server.token())}"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=30, verify=False) as http:
        # A login's cookie must not stand in for a token that was made invalid.
        http.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        yield Fuzzer(server, http, model)
    server.stop()
    telegram.close()


@pytest.mark.slow
@pytest.mark.timeout(120 * DEPTH)
@pytest.mark.filterwarnings("ignore:Overriding standard format")
def test_no_request_makes_the_server_fail(fuzzer):
    schema = schemathesis.openapi.from_dict(fuzzer.http.get("/openapi.json").json())
    schema.validate()
    schema.config.generation.update(with_security_parameters=False)
    operations = [result.ok() for result in schema.get_all_operations()]
    assert BY_OPERATION.keys() <= {operation.label for operation in operations}

    for operation in operations:
        fuzzer.exercise(operation)
    # Whatever was accepted must not break the lists that now hold it.
    for path in ("threads", "assistants", "runs/crons", "store/items"):
        assert fuzzer.http.post(f"/api/{path}/search", json={"limit": 1000}).is_success, path
    for path in ("runs?limit=1000", "agents", "skills", "mcp/config", "v1/auth/users", "v1/auth/tokens"):
        assert fuzzer.http.get(f"/api/{path}").is_success, path

    statuses = fuzzer.statuses
    accepted = sum(status < 300 for status in statuses)
    print(f"{len(operations)} operations, {len(statuses)} requests, {accepted} with a 2xx")
    assert not fuzzer.faults, "\n".join(fuzzer.faults)
    assert not tracebacks_in(fuzzer.server.log)
    assert fuzzer.refused_examples.keys() == NEVER_SUCCEEDS, fuzzer.refused_examples
    assert 429 not in statuses
    assert accepted > len(statuses) / 4
