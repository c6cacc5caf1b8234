"""HTTP alone: routers, request models and ASGI middleware."""
