"""A stand-in for OpenAI's embeddings API. Each model knows one topic, with a dimension for each word."""

from aiohttp import web

TOPICS = {
    "animals": [("dog", "puppy", "狗"), ("cat", "kitten")],
    "vehicles": [("car", "automobile"), ("ship", "vessel"), ("plane", "aircraft")],
}


async def respond(request):
    body = await request.json()
    if body["model"] not in TOPICS:
        return web.json_response({"error": {"code": "model_not_found"}}, status=404)
    if not all(body["input"]) or len(body["input"]) > 2048:
        return web.json_response({"error": {"code": "invalid_request_error"}}, status=400)
    data = [
        {
            "index": index,
            "embedding": [float(any(word in text for word in words)) for words in TOPICS[body["model"]]],
        }
        for index, text in enumerate(body["input"])
    ]
    return web.json_response({"object": "list", "data": data, "model": body["model"]})
