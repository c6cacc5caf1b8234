"""`sika chat`, a terminal client of the HTTP API. It imports nothing of the server."""
