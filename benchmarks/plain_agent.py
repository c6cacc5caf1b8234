"""What Aegra hosts, and Sika too in the `hosted` row: LangChain's own agent, with one tool."""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pages import read_page

graph = create_agent(
    ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"], api_key="none"), [read_page]
)
