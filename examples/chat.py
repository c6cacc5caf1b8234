"""Chat with Sika in a terminal, through the official LangGraph SDK.

Usage: SIKA_TOKEN=... python examples/chat.py [THREAD_ID]
Give the id that it prints to go on with a conversation. SIKA_URL names another server.
"""

import os
import sys

from langgraph_sdk import get_sync_client

url = os.environ.get("SIKA_URL", "http://127.0.0.1:2026")
client = get_sync_client(url=f"{url}/api/langgraph", api_key=os.environ["SIKA_TOKEN"])
thread_id = sys.argv[1] if len(sys.argv) > 1 else client.threads.create()["thread_id"]
print(f"Thread {thread_id}. Ctrl+D leaves.\n> ", end="", flush=True)

for line in sys.stdin:
    message = {"role": "user", "content": line.strip()}
    for part in client.runs.stream(
        thread_id, "lead_agent", input={"messages": [message]}, stream_mode="messages-tuple"
    ):
        if part.event == "messages" and part.data[0]["type"] in ("AIMessageChunk", "ai"):
            content = part.data[0]["content"]
            text = (
                content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
            )
            print(text, end="", flush=True)
        elif part.event == "error":
            print(part.data["message"], end="")
    # The next message answers these.
    for interrupt in client.threads.get_state(thread_id)["interrupts"]:
        print(f"\n{interrupt['value']['question']}", end="")
    print("\n> ", end="", flush=True)
