"""Compares Sika with `langgraph dev`: the graphs, the requests, and the list of what differs."""
