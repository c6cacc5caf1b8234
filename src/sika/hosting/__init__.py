"""Hosting what a langgraph.json names: graphs, a store index, an app, and an `Auth`."""
