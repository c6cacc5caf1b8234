"""Runs the graph in refunds.py, and answers its question. SIKA_URL names another server."""

import os

from langgraph_sdk import get_sync_client

url = os.environ.get("SIKA_URL", "http://127.0.0.1:2026")
client = get_sync_client(url=f"{url}/api/langgraph", api_key=os.environ["SIKA_TOKEN"])
thread_id = client.threads.create()["thread_id"]

paused = client.runs.wait(thread_id, "refunds", input={"amount": 250})
answer = input(f"{paused['__interrupt__'][0]['value']} (yes or no) ")
print(client.runs.wait(thread_id, "refunds", command={"resume": answer}))
