"""Projects: their files in a chat, and sharing."""

import pytest
from support import documents
from support.knowledge import User

pytestmark = pytest.mark.both_backends

POLICY = ("travel policy.pdf", documents.pdf_of("Cover.", "Hotels may cost 140 a night."))
PATH = "/mnt/project/travel policy.pdf"


async def test_a_chat_reads_searches_and_cites_its_projects_files(bubblewrap, server, model):
    user = await User.new(server)
    project_id = await user.project(POLICY, instructions="Quote the policy.")
    chat = await user.chat()
    assert "not found" in await chat.call(model, "read_file", path=PATH)
    await user.client.threads.update(chat.id, metadata={"project_id": project_id})
    await chat.say(script := model.script())
    assert ("Quote the policy." in script.system(), "travel" in script.system()) == (True, False)

    await user.indexed()
    found = await chat.call(model, "search_knowledge", query="hotel")
    assert found.startswith(
        "From [travel policy.pdf, p. 2](/mnt/project/travel%20policy.pdf#page=2):\nHotels"
    )
    assert (await chat.call(model, "read_file", path=PATH, page=2)).endswith("140 a night.")
    assert (await chat.call(model, "grep", pattern="140", path="/mnt/project")).startswith(
        f"{PATH}:7 (page 2)"
    )
    assert await chat.call(model, "glob", pattern="*", path="/mnt/project") == PATH
    assert "read-only" in await chat.call(model, "write_file", path="/mnt/project/a.txt", content="")
    result = await chat.call(model, "bash", command="ls /mnt/project; touch /mnt/project/a")
    assert (result.startswith(POLICY[0]), "Read-only" in result) == (True, True)
    assert len(list(server.home.glob(f"users/{user.account.id}/**/*.md"))) == 1

    await user.call("DELETE", f"/projects/{project_id}")
    assert "not found" in await chat.call(model, "read_file", path=PATH)
    assert not list(server.home.glob(f"users/*/projects/{project_id}"))


@pytest.mark.sqlite_only
async def test_the_agent_gets_several_passages_of_a_file_however_often_chats_had_the_words(server, model):
    user = await User.new(server)
    rules = [f"The hotel limit is {limit}. {'Other words. ' * 80}" for limit in ("140 here", "190 abroad")]
    project_id = await user.project(("rules.txt", "\n".join(rules).encode()))
    await user.chat(*["What is the hotel limit?"] * 10, project_id=project_id)
    await user.indexed()
    found = await (await user.chat(project_id=project_id)).call(
        model, "search_knowledge", query="hotel limit"
    )
    assert ("140 here" in found, "190 abroad" in found, found.count("From a chat:")) == (True, True, 6)
    shared = await user.chat(project_id=project_id, shared=True)
    found = await shared.call(model, "search_knowledge", query="hotel limit")
    assert ("140 here" in found, "From a chat:" in found) == (True, False)


async def test_sharing_gives_files_and_instructions_but_no_chats(bubblewrap, server, model, http):
    owner, other = await User.new(server), await User.new(server)
    route = f"/projects/{(project_id := await owner.project(POLICY))}"
    await owner.chat("My hotel is a secret.", project_id=project_id)
    chat, look = await other.chat(project_id=project_id), "import os; os.path.exists('/mnt/project')"

    async def statuses():
        attempts = [
            other.http.get(f"{route}/artifacts{PATH}"),
            other.http.post(f"{route}/uploads", files={"files": ("b.txt", b"More.")}),
            other.http.patch(route, json={"instructions": "Mine."}),
            other.http.post(f"{route}/members", json={"email": other.account.email, "role": "editor"}),
            other.http.delete(route),
        ]
        return [(await attempt).status_code for attempt in attempts]

    assert await statuses() == [404] * 5
    await owner.share(project_id, other)
    assert await statuses() == [200, 403, 403, 403, 403]
    await owner.share(project_id, other, "editor")
    assert await statuses() == [200, 200, 200, 403, 403]
    await owner.indexed()
    assert await other.snippets("hotel") == ["Hotels may cost 140 a night."]
    assert await chat.call(model, "python", code=look) == "True"

    await owner.call("DELETE", f"{route}/members/{other.account.id}")
    assert (await statuses(), await other.search("hotel")) == ([404] * 5, [])
    assert (await chat.call(model, "python", code=look)).endswith("False")
    (await http.delete(f"/v1/auth/users/{owner.account.id}")).raise_for_status()
    assert not list(server.home.glob(f"users/*/projects/{project_id}"))
