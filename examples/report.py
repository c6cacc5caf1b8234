"""Upload files, have the agent write a report on them, answer its questions, and download what it makes.

Usage: SIKA_TOKEN=... python examples/report.py sales.xlsx brief.pdf [--ask "What to do with them"]
The server's default model does the work, and must be able to call tools. SIKA_URL names another server.
"""

import argparse
import os
import sys
from pathlib import Path
from urllib.parse import quote

import httpx
from langgraph_sdk import get_sync_client

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path)
parser.add_argument("--ask", default="Write a short report on these files, with a chart of the key figures.")
parser.add_argument("--out", type=Path, default=Path("report"), help="where to save the results")
arguments = parser.parse_args()

api, token = f"{os.environ.get('SIKA_URL', 'http://127.0.0.1:2026')}/api", os.environ["SIKA_TOKEN"]
client = get_sync_client(url=api, api_key=token)
thread_id = client.threads.create()["thread_id"]
http = httpx.Client(base_url=f"{api}/threads/{thread_id}", headers={"x-api-key": token}, timeout=120)

uploaded = http.post(
    "/uploads", files=[("files", (path.name, path.read_bytes())) for path in arguments.files]
)
if uploaded.is_error:
    sys.exit(uploaded.json()["detail"])

message = arguments.ask
while True:
    run = client.runs.stream(
        thread_id,
        "lead_agent",
        input={"messages": [message]},
        context={"is_plan_mode": True},
        stream_mode="updates",
    )
    for part in run:
        if part.event == "error":
            sys.exit(part.data["message"])
        for step in part.data.get("model", {}).get("messages", []):
            for call in step.get("tool_calls", []):
                print(f"[{call['name']}] {call['args'].get('description', '')}")
    state = client.threads.get_state(thread_id)
    if not state["interrupts"]:
        break
    # The next message answers every open question.
    message = input("".join(f"{asked['value']['question']}\n" for asked in state["interrupts"]) + "> ")

print(state["values"]["messages"][-1]["content"])
for artifact in state["values"]["artifacts"]:
    saved = arguments.out / Path(artifact).relative_to("/mnt/user-data/outputs")
    saved.parent.mkdir(parents=True, exist_ok=True)
    saved.write_bytes(http.get(f"/artifacts{quote(artifact)}").raise_for_status().content)
    print(f"Saved {saved}")
