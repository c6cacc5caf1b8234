"""What an operator adds to the agent while it runs: MCP servers and skills."""
