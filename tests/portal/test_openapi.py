"""What holds for every endpoint that the OpenAPI document lists."""

import json
import re

import pytest
from django.db import transaction
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from portal import workflow
from portal.notifications import webhooks
from portal.notifications.models import Webhook
from portal.people.roles import Role
from tests.kernels import example
from tests.people import person, program

HUGE = 10**30
ODD = [None, "", "x", "\0", "\ud800", "é" * 5000, -1, HUGE, 1.5, True, [], [[]], {}, {"\ud800": "\0"}, {"a": "b"}]


@pytest.fixture
def document():
    return program().get("openapi.json").json()


def endpoints(document, number=1):
    for path, operations in document["paths"].items():
        path = path.removeprefix("/api/v1/").replace("{target}", "tiny-cpu").replace("{username}", "boss")
        for method, operation in operations.items():
            yield method.upper(), re.sub(r"\{\w+\}", str(number), path), operation


def test_the_document_is_valid_and_the_reference_shows_all_of_it(document, client):
    validate_schema(document)
    assert not GENERATOR_STATS
    page = client.get("/api/v1/docs").text
    assert all(path.removeprefix("/api/v1") in page for path in document["paths"])
    assert set(re.findall(r'href="#(\w+-shape)', page)) <= set(re.findall(r'id="([\w-]+)', page))
    assert "/api/v1/openapi.json" in client.get("/llms.txt").text


def test_nothing_changes_without_a_token_and_a_private_portal_tells_nothing(document, revision, settings):
    for settings.IS_PRIVATE in (False, True):
        for method, path, _ in endpoints(document):
            if method != "GET" or settings.IS_PRIVATE:
                assert program().generic(method, path).status_code == 401, (method, path)


@pytest.mark.slow
def test_bad_input_gets_an_answer_in_json_and_never_a_crash(document, run):
    admin = person("boss", Role.ADMIN)
    workflow.comment(workflow.submit(example("rms_norm/c"), admin).review, admin, "A thread.")
    run("serving")
    webhooks.ping(Webhook.objects.create(url="https://example.org/"))
    api = program(admin)

    def check(method, path, body="", **query):
        with transaction.atomic():
            response = api.generic(method, path, body, "application/json", query_params=query)
            transaction.set_rollback(True)
        assert response.status_code < 400 or set(response.json()) == {"error", "code", "problems"}

    for method, path, _ in [*endpoints(document, HUGE), ("POST", "nowhere", {}), ("PUT", "reviews", {})]:
        check(method, path, "{}")
    for method, path, operation in endpoints(document):
        check(method, path)
        for name in (each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"):
            for value in ("", "\0", "x", "-1", str(HUGE), "9999-12-31"):
                check(method, path, **{name: value})
        if "requestBody" in operation:
            reference = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"]
            shape = document["components"]["schemas"][reference.rpartition("/")[2]]
            plausible = dict.fromkeys(shape.get("required", ()), "x")
            bodies = [plausible | {name: value} for name in shape["properties"] for value in ODD]
            for body in ["{", "[" * 100_000, "null", "[]", *map(json.dumps, bodies)]:
                check(method, path, body)
