import json


async def test_p(server, chat, model):
    server.configure(tools=None, models=[model.entry(supports_vision=True)])
    await chat.say(script := model.script())
    print(script.system())
    [print(json.dumps(t)) for t in script.requests[0]["tools"]]
    print(len(script.system() + json.dumps(script.requests[0]["tools"])))
