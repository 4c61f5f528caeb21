"""The parts of the OpenAPI document that drf-spectacular cannot infer: the token, the tags and the errors."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema

from portal.api.errors import ErrorSerializer


class TokenScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "portal.api.access.PersonalToken"
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "A personal token, from /settings/tokens/."}


class Schema(AutoSchema):
    def get_tags(self) -> list[str]:
        return [type(self.view).__module__.rpartition(".")[2]]

    def get_operation(self, *arguments: Any) -> dict[str, Any] | None:
        if operation := super().get_operation(*arguments):
            error = self.resolve_serializer(ErrorSerializer, "response").ref
            operation["responses"]["4XX"] = {
                "description": "Refused.",
                "content": {"application/json": {"schema": error}},
            }
        return operation
