"""What the OpenAPI document has to say of authentication and errors, which are out of FastAPI's sight."""

from typing import Any

from fastapi import FastAPI

from sika.api.authentication import AUTH_ROUTES, PUBLIC

_VALIDATION_ERROR = {
    "type": "object",
    "properties": {
        "detail": {"type": "string", "description": "The fields at fault, each with its problem."}
    },
    "required": ["detail"],
}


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
        for path in filter(PUBLIC.fullmatch, document["paths"]):
            for operation in document["paths"][path].values():
                operation["security"] = []
        document["components"]["schemas"]["HTTPValidationError"] = _VALIDATION_ERROR
        document["components"]["schemas"].pop("ValidationError", None)
        return document

    app.openapi = with_security  # type: ignore[method-assign]
