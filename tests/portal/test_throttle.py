from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from portal.audit.models import Entry
from portal.people.models import Tally
from portal.people.roles import Role
from portal.reviews.models import Review
from portal.site import throttle
from tests import routes
from tests.kernels import example
from tests.people import PASSWORD, browser, person, program

DOORS = ["/accounts/login/", "/admin/login/"]


@pytest.fixture
def owner():
    user = person("owner", Role.ADMIN)
    user.set_password(PASSWORD)
    user.save()
    return user


def attempt(password="wrong", name="owner", address="192.0.2.1", door=DOORS[0], **headers):
    return Client(REMOTE_ADDR=address, headers=headers).post(door, {"username": name, "password": password})


def wait(minutes):
    Tally.objects.update(ends_at=F("ends_at") - timedelta(minutes=minutes))


@pytest.mark.parametrize("door", DOORS)
def test_after_ten_wrong_passwords_even_the_right_one_waits(owner, door):
    spellings = ["owner", " owner ", "ｏwner"]
    for number in range(10):
        wrong = attempt(name=spellings[number % 3], door=DOORS[number % 2], x_forwarded_for=f"198.51.100.{number}")
        assert wrong.status_code == 200
    refused = attempt(PASSWORD, door=door)
    assert (refused.status_code, "sessionid" in refused.cookies) == (429, False)
    assert 890 < int(refused["Retry-After"]) <= 900
    assert "Try again in 15 minutes" in refused.text
    assert PASSWORD not in refused.text
    assert str(Entry.objects.first()) == "A visitor was stopped from trying more passwords for owner"
    wait(15)
    assert attempt(PASSWORD, door=door).status_code == 302


def test_one_address_cannot_lock_the_owner_out_but_many_are_stopped(owner):
    assert [attempt().status_code for _ in range(60)].count(429) == 50
    assert attempt(PASSWORD, address="192.0.2.2").status_code == 302
    assert [attempt(address=f"198.51.100.{number}").status_code for number in range(45)].count(429) == 5


def test_an_address_or_an_ipv6_network_cannot_try_every_account(monkeypatch):
    monkeypatch.setattr(throttle, "TRIES_AN_ADDRESS", 3)
    statuses = [attempt(name=f"secret-{number}", address=f"2001:db8::{number}").status_code for number in range(4)]
    assert statuses == [200, 200, 200, 429]
    assert "secret" not in str([*Entry.objects.values(), *Tally.objects.values()])


def test_signing_in_is_not_counted_and_forgives_earlier_slips(owner, monkeypatch):
    monkeypatch.setattr(throttle, "TRIES_AN_ADDRESS", 19)
    for password in (["wrong"] * 9 + [PASSWORD] * 12) * 2:
        assert attempt(password).status_code == (302 if password == PASSWORD else 200)


def test_an_open_session_cannot_guess_the_password_either(owner):
    session, new = browser(owner), dict.fromkeys(["new_password1", "new_password2"], "another long phrase")
    forms = ["/settings/password/", "/admin/password_change/"] * 6
    assert [session.post(form, {"old_password": "x", **new}).status_code for form in forms] == [200] * 10 + [429] * 2


def test_the_api_takes_no_password(owner):
    assert (
        Client(headers={"Authorization": "Basic b3duZXI6YSBwaHJhc2UgZm9yIHRlc3Rz"}).get("/api/v1/tokens").status_code
        == 401
    )


def test_a_person_has_one_allowance_of_submissions_on_pages_and_in_the_api(user, settings):
    settings.SUBMISSIONS_AN_HOUR = 2
    body = {"files": dict(example("rms_norm/c").files)}
    typed = {"form-TOTAL_FORMS": len(body["files"]), "form-INITIAL_FORMS": 0}
    for at, (name, text) in enumerate(body["files"].items()):
        typed |= {f"form-{at}-name": name, f"form-{at}-text": text}
    assert program(user).send("reviews", body).status_code == 201
    assert browser(user).post("/reviews/new/", typed).status_code == 302

    by_api, by_page = program(user).send("reviews", body), browser(user).post("/reviews/new/", typed)
    assert (by_api.status_code, by_api.json()["code"], by_page.status_code) == (429, "throttled", 429)
    assert "2 submissions in 60 minutes" in by_api.json()["error"]
    assert Review.objects.count() == 2
    assert (
        program(user).send(f"reviews/{Review.objects.first().pk}/threads", {"body": "Still heard"}).status_code == 201
    )
    assert program(person("other")).send("reviews", body).status_code == 201
    wait(60)
    assert browser(user).post("/reviews/new/", dict(by_page.context["typed"])).status_code == 302


def test_other_changes_are_limited_too_and_reading_is_not(revision, monkeypatch):
    monkeypatch.setattr(throttle, "CHANGES_AN_HOUR", 1)
    api, threads = program(revision.author), f"reviews/{revision.review_id}/threads"
    assert [api.send(threads, {"body": "Again"}).status_code for _ in range(2)] == [201, 429]
    assert api.get(threads).status_code == 200


def test_every_limited_route_exists():
    assert {route.name for route in routes.every()} >= throttle.SUBMISSIONS
