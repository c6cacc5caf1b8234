from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, WebSocket


@asynccontextmanager
async def lifespan(app):
    yield {"started": True}


app = FastAPI(lifespan=lifespan, openapi_url=None)


@app.get("/crash")
async def crash():
    raise RuntimeError("on purpose")


@app.get("/hello/{name}")
async def hello(name: str, request: Request):
    return {"name": name, "user": request.user.identity, "started": request.state.started}


@app.websocket("/greeting")
async def greeting(socket: WebSocket):
    await socket.accept()
    await socket.send_text(socket.user.identity)
    await socket.close()
