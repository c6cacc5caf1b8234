"""A real open model, run by `sika serve --local-model`. Opt in with `make test-real-model`."""

import signal

import psutil
import pytest
from support.chat import AGENT, Chat, streamed_text
from support.server import SIKA

MODEL = "ibm-granite/granite-4.0-350m"


@pytest.mark.real_model
@pytest.mark.timeout(1800)
async def test_a_real_model_reads_an_upload_and_goes_on_after_a_restart(own_server):
    server = own_server({})
    server.command = [*SIKA, "serve", "--port", str(server.port), "--local-model", MODEL]
    chat = await Chat.open(await server.start(patience=900).client())

    async def ask(question):
        stream = chat.client.runs.stream(
            chat.id, AGENT, input={"messages": [question]}, stream_mode="messages-tuple"
        )
        events = [part async for part in stream]
        print(f"\n> {question}\n{streamed_text(events)}\n[{len(events)} events, {events[-1].data['status']}]")
        assert len(events) > 4
        return streamed_text(events)

    await chat.upload(("note.txt", b"The door code is 4711. The meeting is in Lisbon."))
    assert "4711" in await ask("Read the file that I uploaded. What is the door code?")
    results = [message for message in await chat.messages() if message["type"] == "tool"]
    assert any("The door code is 4711." in result["content"] for result in results)
    before = await chat.contents()
    for how in (signal.SIGTERM, signal.SIGKILL):
        children = psutil.Process(server.process.pid).children()
        server.stop(how)
        assert children
        assert psutil.wait_procs(children, timeout=10)[1] == []
        server.start(patience=900)
    assert await chat.contents() == before
    assert "Lisbon" in await ask("And where is the meeting?")
