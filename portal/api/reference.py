"""The API's reference page, rendered on the server from its OpenAPI document."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from drf_spectacular.generators import SchemaGenerator

from portal.core.links import absolute

Schema = Mapping[str, Any]


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    shape: str
    """The name of the OpenAPI component that the field holds, if any."""
    is_required: bool
    text: str


def reference(request: HttpRequest) -> HttpResponse:
    return render(request, "api/reference.html", {**_contents(), "site": absolute("/api/v1", request)})


@cache
def _contents() -> dict[str, Any]:
    document = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    endpoints = [
        {
            "resource": operation["tags"][0],
            "method": method.upper(),
            "path": path.removeprefix("/api/v1"),
            "text": operation.get("description", ""),
            "query": [
                _field(each["name"], each["schema"] | each, each.get("required", False))
                for each in operation.get("parameters", ())
                if each["in"] == "query"
            ],
            "body": _carried("Body", operation.get("requestBody", {})),
            "answer": next(_carried(*answer) or _field(answer[0], {}) for answer in operation["responses"].items()),
        }
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]
    shapes = {name: list(_fields(shape)) for name, shape in document["components"]["schemas"].items()}
    return {"endpoints": sorted(endpoints, key=lambda endpoint: endpoint["resource"]), "shapes": shapes.items()}


def _carried(name: str, message: Schema) -> Field | None:
    return _field(name, next(iter(message["content"].values()))["schema"]) if "content" in message else None


def _fields(shape: Schema) -> Iterator[Field]:
    for name, schema in shape.get("properties", {}).items():
        yield _field(name, schema, name in shape.get("required", ()))


def _field(name: str, schema: Schema, is_required: bool = False) -> Field:
    kind, shape = _type(schema)
    return Field(name, kind, shape, is_required, schema.get("description", ""))


def _type(schema: Schema) -> tuple[str, str]:
    """Return a schema's type in words, and the name of the component that follows those words, if any."""
    if "$ref" in schema:
        return "", schema["$ref"].rpartition("/")[2]
    if "items" in schema:
        kind, shape = _type(schema["items"])
        return f"list of {kind}", shape
    if options := schema.get("allOf") or schema.get("oneOf") or schema.get("anyOf"):
        kind, shape = _type(options[0])
        return f"null or {kind}" if {"type": "null"} in options else kind, shape
    kinds = schema.get("enum") or schema.get("type", "")
    return kinds if isinstance(kinds, str) else " | ".join(filter(None, map(str, kinds))), ""
