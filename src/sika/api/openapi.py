"""The OpenAPI document's account of authentication, which middleware does out of FastAPI's sight."""

from typing import Any

from fastapi import FastAPI


def document_bearer_auth(app: FastAPI) -> None:
    generate = app.openapi

    def with_security() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document

    app.openapi = with_security  # type: ignore[method-assign]
