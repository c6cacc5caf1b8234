"""The OpenAPI document's account of authentication, which middleware does out of FastAPI's sight."""

from typing import Any

from fastapi import FastAPI

from sika.api.credentials import AUTH_ROUTES


def document_bearer_auth(app: FastAPI) -> None:
    generate = app.openapi

    def with_security() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {
            "password": {
                "type": "oauth2",
                "flows": {"password": {"tokenUrl": f"/api{AUTH_ROUTES}/token", "scopes": {}}},
            },
            "token": {"type": "http", "scheme": "bearer"},
        }
        document["security"] = [{"password": []}, {"token": []}]
        return document

    app.openapi = with_security  # type: ignore[method-assign]
