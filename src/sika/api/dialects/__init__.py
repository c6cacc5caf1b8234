"""The agents in protocols other than LangGraph's: OpenAI's, MCP and A2A."""
