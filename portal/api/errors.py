"""Turns every refusal into the same JSON: `error`, `code` and `problems`."""

from collections.abc import Iterator
from typing import Any

from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions, serializers
from rest_framework.response import Response

from kernels.manifest import ManifestError
from kernels.submission import SubmissionError
from portal.people.reading import SEND_A_TOKEN
from portal.workflow.errors import Conflicting, Forbidden, NotAllowed

_CODES = {400: "bad_request", 401: "unauthenticated", 403: "forbidden", 404: "not_found", 409: "not_allowed"}


class ErrorSerializer(serializers.Serializer[Any]):
    error = serializers.CharField(help_text="What is wrong, and what to do next.")
    code = serializers.CharField(help_text=f"Such as {', '.join(_CODES.values())} or bad_submission.")
    problems = serializers.DictField(child=serializers.CharField(), help_text="By the dotted name of a field.")


def handle(error: Exception, context: Any) -> Response | None:
    match error:
        case ManifestError() | SubmissionError():
            return _refusal(400, str(error), getattr(error, "problems", {}), "bad_submission")
        case Conflicting():
            return _refusal(409, str(error), error.problems, "conflict")
        case NotAllowed():
            return _refusal(403 if isinstance(error, Forbidden) else 409, str(error))
        case Http404():
            return _refusal(404, str(error) or "There is no such thing.")
        case RecursionError():
            return _refusal(400, "The request is too deeply nested.")
        case exceptions.ValidationError():
            problems = dict(_flatten(error.detail))
            return _refusal(400, " ".join(f"{key}: {text}" for key, text in problems.items()), problems)
        case exceptions.NotAuthenticated():
            return _refusal(401, SEND_A_TOKEN)
        case exceptions.APIException():
            code = _CODES.get(error.status_code, error.default_code)
            return _refusal(error.status_code, str(error.detail), code=code)
    return None


@csrf_exempt
def no_such_endpoint(request: HttpRequest) -> JsonResponse:
    message = "There is no such endpoint. /api/v1/openapi.json lists them, and none ends in a slash."
    return JsonResponse(_refusal(404, message).data, status=404)


def _refusal(status: int, message: str, problems: dict[str, str] | None = None, code: str = "") -> Response:
    body = {"error": message, "code": code or _CODES[status], "problems": problems or {}}
    return Response(body, status, headers={"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _flatten(detail: Any, *path: str) -> Iterator[tuple[str, str]]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _flatten(inner, *path, *([] if key == "non_field_errors" else [str(key)]))
    else:
        yield ".".join(path) or "body", " ".join(map(str, detail))
