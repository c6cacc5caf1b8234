"""A bot on a cluster of two nodes."""

import signal
from contextlib import ExitStack, closing

from support.crons import tick
from support.platforms.schedules import delivering
from support.platforms.slack import Slack
from support.scripted_model import Reply
from support.server import Server, eventually
from support.services import cluster_config


async def test_one_node_runs_the_bot_and_another_finishes_its_reply_and_a_schedules(
    tmp_path, base_config, postgres, redis, model
):
    with ExitStack() as stack:
        slack = stack.enter_context(closing(Slack()))
        channels = {"slack": {"enabled": True, "allowed_users": ["U1"], **slack.settings}}
        config, backend = base_config | {"channels": channels}, cluster_config(postgres, redis)
        first, second = (
            stack.enter_context(closing(Server(tmp_path, config, backend=backend))) for _ in range(2)
        )
        first.start()
        person, reply = slack.person("U1"), Reply(["Begun", " and ended"], pause_after=1)
        said = person.say(model.script(reply).text)
        await person.sees("Begun")
        http = await second.start().http()
        await person.ask("/status", "Working")
        assert (await http.get("/channels/")).json()["channels"]["slack"]["running"]
        await eventually(lambda: first.sql("SELECT 1 FROM channel_exchanges WHERE message IS NULL"))
        assert slack.connections == 1

        subscriber, code = slack.person("U2"), (await http.post("/channels/slack/connect")).json()["code"]
        await subscriber.ask(f"/connect {code}", "linked")
        await tick(second, await delivering(http, (scheduled := model.script(reply)).text))
        await eventually(lambda: scheduled.requests)

        first.stop(signal.SIGKILL)
        slack.deliver(said)
        reply.resume.set()
        await person.sees("Begun and ended")
        assert (len(person.replies), slack.connections, slack.offences) == (2, 2, [])
        assert second.sql("SELECT count(*) FROM runs") == [(2,)]
        await eventually(lambda: not second.sql("SELECT 1 FROM channel_exchanges WHERE message IS NOT NULL"))
        assert [posted.text.endswith("Begun and ended") for posted in subscriber.replies] == [False, True]
