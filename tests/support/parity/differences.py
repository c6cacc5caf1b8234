"""Every way in which Sika differs from `langgraph dev`, with its reason.

The table in docs/compatibility.md is written from this list:

    PYTHONPATH=tests .venv/bin/python -m support.parity.differences

A rule has a pattern for a path into what the scenarios noted, and what each server has there.
"""

import re
from collections import namedtuple

from support.parity.comparison import ABSENT
from support.server import TESTS

DOCS = TESTS.parent / "docs" / "compatibility.md"

Difference = namedtuple("Difference", "sika dev why rules")


class Rule(namedtuple("Rule", "path holds")):
    def explains(self, mismatch):
        return bool(re.fullmatch(self.path, mismatch.path)) and self.holds(mismatch.sika, mismatch.dev)


def at(path, sika, dev):
    """`...` stands for anything but nothing."""

    def fits(found, wanted):
        return found != ABSENT if wanted is ... else found == wanted

    return [Rule(path, lambda ours, theirs: fits(ours, sika) and fits(theirs, dev))]


def only_sika(path, names):
    return [rule for name in names.split() for rule in at(f"{path}/{name}", ..., ABSENT)]


def only_dev(path, names):
    return [rule for name in names.split() for rule in at(f"{path}/{name}", ABSENT, ...)]


def where(path, holds):
    return [Rule(path, holds)]


def same_order(path, without):
    """The same events come in the same order, but for those whose names match `without`."""

    def kept(order):
        return [name for name in order.split() if not re.fullmatch(without, name)]

    return where(f"{path}/order", lambda sika, dev: kept(sika) == kept(dev))


def _same_messages(sika, dev):
    """Whether two lists of `messages` events differ only in how a tool call begins."""

    def kept(events):
        parts = [(event, event.get("content") or event.get("delta") or {}) for event in events]
        return [
            event
            for event, part in parts
            if event["event"] == "content-block-finish"
            or not re.match("tool_call|block", part.get("type", ""))
        ]

    return kept(sika) == kept(dev)


def _same_text(sika, dev):
    return "".join(block["text"] for chunk, _ in sika for block in chunk["content"] or ()) == "".join(
        block["text"] for message, _ in dev for block in message["content"]
    )


RELEASED = "Callers of Sika 0.1.0 rely on it."
SETTING = "Callers of Sika 0.1.0 rely on it. `server.langgraph_defaults` changes it."

RUN = "/runs/(create|get)"
CRON = "/crons/[^/]+"
THREAD = r"/(threads/[^/]+(/0)?|\w+/thread)"
STATE = r"/(states/[^/]+(/\d)?|\w+/state(/tasks/0/state)?)"
ASSISTANT = r"/assistants/\w+(/\d)?"
# The metadata of a checkpoint or of an event.
METADATA = rf"({STATE}/metadata|/modes_of_\w+/.*/(metadata|\d/1))"
STEP_CONFIG = r"/modes_of_steps/(checkpoints|debug)/.*/(parent_)?config/configurable"
RUN_STREAM = r"/(?!protocol_).*"


def protocol(name):
    return rf"/protocol_({name})/over_\w+"


DIFFERENCES = {
    "Defaults": [
        Difference(
            "A run on a busy thread is a 409, unless it names a `multitask_strategy`.",
            "It is queued.",
            SETTING,
            at("/without_setting/second run", "HTTP 409", "enqueue"),
        ),
        Difference(
            "A missing store item is a 404.",
            "It is null.",
            SETTING,
            at("/without_setting/missing item", "HTTP 404", None),
        ),
        Difference(
            "An unknown field in a body is a 422.",
            "It is ignored.",
            SETTING,
            at("/without_setting/new in a (run|count)", "HTTP 422", ...),
        ),
    ],
    "What is served": [
        Difference(
            "There is no `GET /threads/{id}/storage`.",
            "It gives the bytes that the thread's checkpoints take.",
            "It describes that server's own way of storing them.",
            at("/operations/GET /threads/{}/storage", ABSENT, ...),
        ),
        Difference(
            "A thread's id need not be a UUID. `keep_latest`, the JS SDK's `patchState`, and the "
            "stream modes "
            "`tools` and `lifecycle` work.",
            "Each is refused.",
            "The SDKs offer them, and DeerFlow's threads have such ids.",
            at("/threads/any id", "no-uuid", "HTTP 422")
            + at("/threads/keep latest", {"pruned_count": 1}, "HTTP 422")
            + at("/js/threads/patch", "patched", "HTTP 405")
            + at("/failures/more modes", {"trail": ["first", "second"]}, "HTTP 422"),
        ),
        Difference(
            "`/info` and `/ok` have Sika's version and flags.",
            "They also describe the host and LangSmith.",
            "It is another server.",
            at("/server/info/version", ..., ...)
            + only_sika("/server/info/flags", "stream_lifecycle strict_resume")
            + only_dev("/server/info/flags", r"langsmith\w*")
            + only_dev("/server/(info|ok)", "host services"),
        ),
    ],
    "Refusals": [
        Difference(
            "An answer to no question is a 409. A `command` beside an `input` other than `{}`, or "
            "a `goto` to no "
            "node, is a 422.",
            "The run starts, and that part is dropped.",
            "The caller should learn that it had no effect.",
            at("/interrupts/not asked", "HTTP 409", {"trail": ["answer: a"]})
            + at("/interrupts/with input", "HTTP 422", {"trail": ["answer: a", "answer: c", "answer: d"]})
            + at("/runs/no node", "HTTP 422", {"trail": ["first", "second"]}),
        ),
        Difference(
            "A run from a subgraph's checkpoint is a 422.",
            "It starts.",
            "Branches and rollbacks go by the root graph's checkpoints. Start from one of those.",
            at("/subgraphs/from within", "HTTP 422", "started"),
        ),
        Difference(
            "A cron with neither a thread nor an input is a 422.",
            "It is saved.",
            "None of its runs would have anything to work on.",
            at("/crons/no input", "HTTP 422", "saved"),
        ),
        Difference(
            "A run of an unknown graph, and a copy of a missing thread, are 404. Cancelling a "
            "finished run is 409.",
            "422, 409 and 404.",
            "In all of Sika, 404 means missing and 409 a conflict.",
            at("/runs/no graph", "HTTP 404", "HTTP 422")
            + at("/threads/gone/3", "HTTP 404", "HTTP 409")
            + at("/runs/cancel ended", "HTTP 409", "HTTP 404"),
        ),
    ],
    "Assistants, threads, runs and crons": [
        Difference(
            "An assistant's `context` and `config.configurable` are each shown as given.",
            "Each is copied into the other.",
            "A run gets both either way.",
            only_dev(f"{ASSISTANT}/config", "configurable") + only_dev("/assistants/unnamed/context", "word"),
        ),
        Difference(
            "Going back to a version also brings back its `context`.",
            "The newest `context` stays.",
            "The context is part of the version.",
            at("/assistants/(latest|get)/context/word", "one", "two"),
        ),
        Difference(
            "A state's schema has its class's name and `required`. The root of `events` has the "
            "graph's own name.",
            "Both are named after the graph's id, and each field has a default.",
            "Sika shows what the library makes of the graph.",
            at("/graphs/.*/state_schema/title", "Trail", ...)
            + only_sika("/graphs/.*/state_schema", "required")
            + only_dev("/graphs/.*/state_schema/properties/trail", "default")
            + at(r"/modes_of_steps/events/events/\d/name", "LangGraph", "steps"),
        ),
        Difference(
            "A new thread's `values` and its state's `metadata` are `{}`, and its `checkpoint` has no id.",
            "They are null.",
            "`RemoteGraph` needs objects there.",
            at(f"{THREAD}/values", {}, None)
            + at("/states/empty/metadata", {}, None)
            + at("/states/empty/checkpoint", ..., None),
        ),
        Difference(
            'A graph with no description has `""`, and a subgraph with no `config_schema` has null.',
            "Null, and `{}`.",
            RELEASED,
            at("/graphs/own/0/description", "", None)
            + at("/graphs/subgraphs?/inner/config_schema", None, {}),
        ),
        Difference(
            "A run on an idle thread is `running` when it is created.",
            "It is `pending`.",
            "It starts in the transaction that stores it.",
            at(r"/runs/create/status|/stateless/batch/\d", "running", "pending"),
        ),
        Difference(
            "After a cancel the thread is `idle`.",
            "It is `interrupted`.",
            "In Sika, `interrupted` means that a thread waits for its user.",
            at("/cancel(_many)?/status", "idle", "interrupted"),
        ),
        Difference(
            "A run that was rolled back stays, as an `error`.",
            "It is deleted.",
            "Its tokens were spent, and count.",
            at("/rollback/runs", ["error"], []),
        ),
        Difference(
            '`goto: "__end__"` abandons a paused step, so "Mark as resolved" in agent-chat-ui ends the wait.',
            "The thread goes on waiting.",
            "That is what the caller means.",
            at("/js/resolve/next", [], ["HumanInTheLoopMiddleware.after_model"]),
        ),
        Difference(
            "A cron shows `UTC` if it has no time zone, null if it has no `on_run_completed`, and no "
            "`next_run_date` while it is off.",
            "Null, `delete`, and a date.",
            RELEASED,
            at(f"{CRON}/timezone", "UTC", None)
            + at(f"{CRON}/on_run_completed", None, "delete")
            + at("/crons/(update|get)/next_run_date", None, "TIME"),
        ),
    ],
    "Fields": [
        Difference(
            "Objects and events have more fields, such as a thread's `title`, a run's tokens and "
            "an error's `code`.",
            "They lack them.",
            "Sika's own features use them, and clients pass over them.",
            only_sika(THREAD, "title interrupts values")
            + only_sika(RUN, r"owner_id actor_id attempt error stop_reason cancel_reason started_at ended_at")
            + only_sika(RUN, r"\w+_tokens \w+_call_count costs kwargs/background")
            + only_sika(CRON, r"deliver_to delivery_error last_error\w* last_run now")
            + only_sika(f"{CRON}/payload", "multitask_strategy stream_mode")
            + only_sika(r"/assistants/versions/\d", "updated_at")
            + only_sika("/graphs/subgraphs?/inner", "graph_id")
            + only_sika(r"/graphs/\w+/nodes/\d/data", "id")
            + only_sika(".*/((parent_)?checkpoint|configurable)", "checkpoint_map checkpoint_ns")
            + only_sika(r"/modes_of_steps/checkpoints/checkpoints/\d", "checkpoint parent_checkpoint")
            + only_sika(r"/modes_of_steps/events/events/\d/metadata", "checkpoint_ns")
            + only_sika(f"{RUN_STREAM}/metadata/0", "thread_id")
            + only_sika("/failures/(stream/error/0|wait/__error__)", "name code details")
            + only_sika("/commands/respond/result", "run_id")
            + only_sika(protocol(r"\w+"), r"envelope/node input.requested[^/]*/0/value tools/1/tool_name")
            + only_sika(
                protocol("canned") + r"/values/\d/messages/\d",
                "name additional_kwargs response_metadata (invalid_)?tool_calls usage_metadata",
            ),
        ),
        Difference(
            "`user_id` is the caller's.",
            "It is empty.",
            "Every caller of Sika is a user.",
            at(f"({STATE}/metadata|{CRON})/user_id", "ID", "")
            + only_sika("/states/(updated|supersteps)/metadata", "user_id"),
        ),
        Difference(
            "A thread has no `error`, and has `config` only in a search that selects it.",
            "It has both.",
            "They belong to its last run, which has them.",
            only_dev(THREAD, "error config"),
        ),
        Difference(
            "A run's `metadata` and `kwargs`, and a cron's `payload`, hold what the caller set for the run.",
            "They also hold defaults, ids and the server's own keys.",
            RELEASED,
            only_dev(f"{RUN}/metadata", "assistant_id graph_id created_by")
            + only_dev(RUN, "langsmith_session_name")
            + only_dev(
                f"{RUN}/kwargs",
                "command config context durability checkpoint_during feedback_keys interrupt_(before|after) "
                "resumable subgraphs temporary webhook",
            )
            + only_dev(f"{CRON}/payload", "config enabled end_time metadata schedule"),
        ),
        Difference(
            "The metadata of checkpoints and events has no keys about the server, and a "
            "checkpoint's `config` "
            "only its address. An interrupt has no null `response_schema`.",
            "It has `langgraph_host`, `created_by` and the like, and the run's whole config.",
            "No client needs them, and a config may hold secrets.",
            only_dev(METADATA, r"langgraph_(api_url|api_version|version|host|plan) created_by run_attempt")
            + only_dev(f"{STATE}/metadata", "thread_id graph_id langgraph_(auth_user|request)_id")
            + only_dev(
                "/subgraphs/state/tasks/0/state/metadata",
                "checkpoint_(map|ns) langgraph_(checkpoint_ns|node|path|step|triggers)",
            )
            + only_dev(
                STEP_CONFIG, r"__\w+__ (assistant|graph|run|user|langgraph_request)_id langgraph_auth_\w+"
            )
            + at(".*/__interrupt__/0/response_schema", ABSENT, None),
        ),
    ],
    "A run's stream": [
        Difference(
            "Its last event is `end`.",
            "The response just ends.",
            "By it the SDKs tell an end from a broken connection.",
            only_sika(RUN_STREAM, "end")
            + where(f"{RUN_STREAM}/order", lambda sika, dev: sika == f"{dev} end"),
        ),
        Difference(
            "A join without `Last-Event-ID` replays the run.",
            "It gets only what is still to come.",
            RELEASED,
            at("/joining/after the end/order", "metadata values custom values end", "")
            + only_sika("/joining/after the end", "metadata values custom"),
        ),
        Difference(
            "`Location` and `Content-Location` name the thread also for a run without one, and the latter "
            "begins with `/api`.",
            "They name the run alone.",
            "Such a run has a temporary thread. The SDKs read either form.",
            at("/stateless/headers/location", "/threads/ID/runs/ID/stream", "/runs/ID/stream")
            + at("/stateless/headers/content-location", "/api/threads/ID/runs/ID", "/runs/ID"),
        ),
        Difference(
            'The tokens of a model\'s `astream_events(version="v3")` also stream in the `messages` modes.',
            "They stream only in the thread protocol.",
            "Both protocols are views of one log.",
            same_order("/modes_of_chat_by_events/messages-tuple", "messages|end")
            + where("/modes_of_chat_by_events/messages-tuple/messages", _same_text),
        ),
    ],
    "The thread protocol": [
        Difference(
            "Every graph sends `updates`, `custom`, `tasks` and `checkpoints`. A subgraph also tells when it "
            "pauses, and a model that does not stream sends its reply on `messages`.",
            "The first two need stream transformers in the graph, and the rest is not sent.",
            "A subscriber gets what it asks for, whatever the graph.",
            same_order(protocol("steps|plain"), "tasks|checkpoints")
            + only_sika(protocol("steps|plain"), "tasks checkpoints")
            + same_order(protocol("chat_at_once"), "messages")
            + only_sika(protocol("chat_at_once"), "messages")
            + same_order(protocol("nesting"), r"lifecycle\|inner:ID")
            + at(
                protocol("nesting") + r"/lifecycle\|inner:ID",
                [{"event": event, "graph_name": "inner"} for event in ("started", "interrupted")],
                [
                    {
                        "event": "started",
                        "graph_name": "inner",
                        "namespace": ["inner:ID"],
                        "trigger_call_id": "ID",
                    }
                ],
            ),
        ),
        Difference(
            "A graph's own stream transformers are not run.",
            "Their channels come as `custom:NAME`.",
            'LangGraph has deprecated them. Write `{"name": NAME, ...}` to the stream writer instead.',
            same_order(protocol("counted"), "custom") + only_dev(protocol("counted"), "custom"),
        ),
        Difference(
            "`updates` has `node` and `values`. A subscriber to all of `custom` finds the data "
            "under `payload`.",
            "Both come as the library gives them.",
            "The protocol's schema says so, and callers of Sika 0.1.0 rely on it.",
            only_sika(protocol("steps") + r"/updates/\d", "node values")
            + only_dev(protocol("steps") + r"/updates/\d", "first second")
            + at(protocol("steps") + "/custom/0/payload", {"name": "progress", "step": "x"}, ABSENT)
            + at(protocol("steps") + "/custom/2/payload", {"unnamed": True}, ABSENT)
            + only_dev(protocol("steps") + "/custom/[02]", "step unnamed")
            + at(protocol("steps") + "/custom/3", {"payload": "text"}, "text"),
        ),
        Difference(
            "A tool call's arguments stream. Its result comes on `tools` and in `values`.",
            "The arguments come whole, and the result also as a message.",
            "Long arguments show early, and the hooks take results from those two.",
            where(protocol("agent") + "/messages", _same_messages)
            + same_order(protocol("agent"), r"messages(\|tools:call-1)?")
            + only_dev(protocol("agent"), r"messages\|tools:call-1"),
        ),
        Difference(
            "`agent.getTree`, `input.inject` and `state.*` answer `not_supported`, and an unknown assistant "
            "`invalid_argument`.",
            "They fail with other codes and words.",
            "These are the protocol's codes for those causes. State has its own routes.",
            at(r"/commands/(agent\.getTree|input\.inject|state\.\w+)/error", "not_supported", ...)
            + at("/commands/no assistant/error", "invalid_argument", "unknown_error")
            + at("/commands/[^/]+/message", ..., ...),
        ),
    ],
}

RULES = [rule for group in DIFFERENCES.values() for difference in group for rule in difference.rules]


def with_table(page):
    """Puts the list between the two marks in the page."""
    parts = [
        f"### {title}\n\n| Sika | `langgraph dev` | Why |\n|---|---|---|\n"
        + "".join(f"| {each.sika} | {each.dev} | {each.why} |\n" for each in group)
        for title, group in DIFFERENCES.items()
    ]
    before, start, _, end, after = re.split(r"(<!-- (?:Written from|End of) .* -->\n)", page)
    return "\n".join([before + start, *parts, end + after])


if __name__ == "__main__":
    DOCS.write_text(with_table(DOCS.read_text()))
