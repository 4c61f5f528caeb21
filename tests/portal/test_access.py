"""Every route, as every role and as nobody, against access.yaml. Whatever changes something must be audited."""

import json
import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
import yaml
from django.contrib import messages
from django.db import connection, transaction
from django.test import Client

from portal.api.errors import no_such_endpoint
from portal.people import accounts, tokens
from portal.people.roles import Role
from tests import routes
from tests.people import browser, person
from tests.portal.route_objects import World
from tests.runners import runner_headers

TABLE = yaml.safe_load(Path(__file__).with_name("access.yaml").read_text())
RULES = {route: rule if isinstance(rule, dict) else {"GET": rule} for route, rule in TABLE.items()}

ACCOUNTS = {"reader", "submitter", "author", "reviewer", "admin"}
EVERYBODY = [*sorted(ACCOUNTS), "nobody", "deactivated", "holder", "another_runner"]
WHO = {
    "public": set(EVERYBODY),
    "anyone": set(EVERYBODY),
    "signed_in": ACCOUNTS,
    "submitters": ACCOUNTS - {"reader"},
    "steering": {"author", "reviewer", "admin"},
    "reviewers": {"reviewer", "admin"},
    "author_or_admin": {"author", "admin"},
    "author": {"author"},
    "admins": {"admin"},
    "runners": {"holder", "another_runner"},
    "holder": {"holder"},
}
# What a request writes about itself, and what a first visit works out and keeps.
_BOOKKEEPING = re.compile(
    r'[A-Z ]+"(people_tally|django_session|rejections_fingerprint|reviews_checklisttemplate|jobs_runner)"'
    r'|.* SET "used_at"'
)
# A runner's reports are kept as evidence, and reading a notification concerns only its reader.
_UNAUDITED = re.compile("/api/runner/|(/api/v1)?/notifications/")


@cache
def found():
    """By pattern, with * for each argument."""
    patterns = ((re.sub(r"\(\?P<.*?\)|<.*?>", "*", each.pattern), each) for each in routes.every())
    return {re.sub(r"[$^]", "", key): each for key, each in patterns if each.view is not no_such_endpoint}


class Walker:
    def __init__(self):
        self.world, former = World(), person("deactivated", Role.ADMIN)
        people = self.world.people | {"deactivated": former}
        self.sessions = {name: browser(user).cookies["sessionid"].value for name, user in people.items()}
        self.tokens = {name: tokens.create(user, "walk")[1] for name, user in people.items()}
        self.tokens |= {name: token for name, (_, token) in self.world.runners.items()}
        accounts.change(former, people["admin"], role=None)
        self.client = Client()

    def ask(self, who, method, route, is_forged=False):
        """The answer, and the statements that wrote. People use pages by their session, and the API by a token."""
        rule, client, is_api = RULES[route], self.client, route.startswith("/api/")
        client.cookies.clear()
        client.handler.enforce_csrf_checks, options = is_forged, {}
        if who in self.sessions and (is_forged or not is_api):
            client.cookies["sessionid"] = self.sessions[who]
        elif who in self.tokens:
            options["headers"] = runner_headers(self.tokens[who])
        if method != "GET":
            body = self.world.fill(rule.get("body", {}))
            options |= {"data": json.dumps(body), "content_type": "application/json"} if is_api else {"data": body}
        address = f"{self.world.address(route, rule.get('about'))}?{rule.get('query', '')}"
        with undone() as writes:
            response = getattr(client, method.lower())(address, **options)
        return response, writes

    def faults(self, who, method, route, may):
        rule = RULES[route]
        response, writes = self.ask(who, method, route)
        has_changed, is_logged = bool(writes), any('"audit_entry"' in each for each in writes)
        is_refusal, status = refuses(response), response.status_code
        is_html = response.get("Content-Type", "").startswith(("text/html", "image/svg"))
        must_change = may and method != "GET" and "body" in rule
        may_change = may and (method != "GET" or rule.get("writes_on_reading"))
        checks = {
            "was refused": may and is_refusal and status != rule.get("status"),
            "was let in": method in rule and not may and not is_refusal,
            "changed something": has_changed and not may_change,
            "changed nothing": must_change and not has_changed,
            "left no audit entry": has_changed and not is_logged and not _UNAUDITED.match(route),
            "got markup": is_html and re.search("<i id=x|<svg onload", response.text),
            "got something inline": is_html
            and re.search(r"<style|<[^<>]* style=|<script(?![^>]*( src=|/json))", response.text),
            "got no strict policy": not is_strict(response.get("Content-Security-Policy", "")),
        }
        return [f"{method} {route} as {who}: {fault} ({status})" for fault, applies in checks.items() if applies]


@contextmanager
def undone():
    """Yields the statements that changed a row."""
    writes = []

    def watch(execute, sql, params, many, context):
        result = execute(sql, params, many, context)
        is_write = sql.startswith("INSERT") or (sql.startswith(("UPDATE", "DELETE")) and context["cursor"].rowcount)
        writes.extend([sql] if is_write and not _BOOKKEEPING.match(sql) else [])
        return result

    with transaction.atomic(), connection.execute_wrapper(watch):
        yield writes
        transaction.set_rollback(True)


def refuses(response):
    was_told_off = any(each.level == messages.ERROR for each in messages.get_messages(response.wsgi_request))
    is_sent_away = "/login/?" in response.get("Location", "") or (
        response.wsgi_request.path == "/admin/logout/" and response.status_code == 302 and response.url == "/admin/"
    )
    return response.status_code in (401, 403, 404, 405) or is_sent_away or was_told_off


def is_strict(policy):
    return "default-src 'none'" in policy and not re.search(r"unsafe|\*|data:", policy)


def methods(route):
    """Those that the table names, and those that the view might answer without."""
    actions = getattr(found()[route].view, "actions", None)
    offered = {"GET", "POST"} if actions is None else {each.upper() for each in actions} - {"HEAD"}
    return sorted(offered | (RULES[route].keys() & {"GET", "POST", "PUT", "PATCH", "DELETE"}))


@pytest.fixture
def walker(settings):
    settings.LEASE_SECONDS = 2 * 24 * 3600  # The holder's leases then look a day old, so it may claim again.
    return Walker()


def test_every_route_has_a_rule_and_every_rule_a_route():
    assert sorted(found().keys() - RULES.keys()) == [], "Say in access.yaml who may use these."
    assert sorted(RULES.keys() - found().keys()) == []
    for route, each in found().items():
        assert {name.upper() for name in getattr(each.view, "actions", ())} - {"HEAD"} <= RULES[route].keys(), route


@pytest.mark.slow
def test_each_route_admits_only_those_whom_its_rule_names(walker):
    faults = []
    for route, rule in RULES.items():
        for method in methods(route):
            admitted = WHO[rule[method]] if method in rule else set()
            for who in EVERYBODY if method in rule else ["admin", "author"]:
                # Where the API is open to visitors, it still tells a program that its token is no good.
                is_bad_token = who not in {*ACCOUNTS, "nobody"} and hasattr(found()[route].view, "cls")
                faults += walker.faults(who, method, route, who in admitted and not is_bad_token)
    assert not faults, "\n".join(faults)


def test_a_private_portal_shows_those_without_an_account_only_what_is_public(walker, settings):
    settings.IS_PRIVATE, faults = True, []
    for route, rule in RULES.items():
        for method in rule.keys() & set(methods(route)):
            for who in ("nobody", "deactivated", "holder"):
                may = rule[method] == "public" or (who == "holder" and rule[method] in ("runners", "holder"))
                faults += walker.faults(who, method, route, may)
    assert not faults, "\n".join(faults)


def test_a_form_on_another_site_changes_nothing(walker):
    changing = [(method, route) for route, rule in RULES.items() if "body" in rule for method in methods(route)]
    forged = [(who, method, route) for method, route in changing if method != "GET" for who in ("author", "admin")]
    assert [each for each in forged if walker.ask(*each, is_forged=True)[1]] == []


def test_the_walk_sees_a_missing_guard(walker, monkeypatch):
    monkeypatch.setattr("portal.people.access.has_role", lambda user, role: True)
    assert walker.faults("reader", "POST", "/settings/webhooks/*/delete", may=False) == [
        "POST /settings/webhooks/*/delete as reader: was let in (302)",
        "POST /settings/webhooks/*/delete as reader: changed something (302)",
    ]
