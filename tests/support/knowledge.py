"""One user's search, memory and projects, through the API."""

from support.chat import Chat, new_thread
from support.server import eventually


class User:
    def __init__(self, account, http, client):
        self.account, self.http, self.client = account, http, client

    @property
    def id(self):
        return self.account.id

    @property
    def email(self):
        return self.account.email

    @classmethod
    async def new(cls, server, *, admin=False):
        account = await server.new_user(admin=admin)
        return cls(account, await server.http(account.token), await server.client(account.token))

    async def call(self, method, path, body=None, **more):
        response = (await self.http.request(method, path, json=body, **more)).raise_for_status()
        return response.json() if response.content else None

    async def chat(self, *said, **metadata):
        chat = Chat(self.client, await new_thread(self.client, metadata=metadata, graph_id="lead_agent"))
        if said:
            await self.client.threads.update_state(chat.id, {"messages": [*said]})
        return chat

    async def project(self, *files, **fields):
        project_id = (await self.call("POST", "/projects", {"name": "Library"} | fields))["project_id"]
        for file in files:
            await self.call("POST", f"/projects/{project_id}/uploads", files={"files": file})
        return project_id

    async def share(self, project_id, other, role="reader"):
        await self.call(
            "POST", f"/projects/{project_id}/members", {"email": other.account.email, "role": role}
        )

    async def indexed(self, patience=60):
        async def status():
            found = await self.call("GET", "/search/status")
            return not found["pending"] and found

        return await eventually(status, patience)

    async def search(self, query, **more):
        return (await self.call("POST", "/search", {"query": query, **more}))["results"]

    async def snippets(self, query):
        return [result["snippet"] for result in await self.search(query)]
