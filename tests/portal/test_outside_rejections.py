"""Recording one thread twice, and deleting a rejection from elsewhere."""

import pytest

from portal.audit.models import Entry
from portal.people.roles import Role
from portal.rejections import services
from portal.rejections.models import Rejection
from portal.rejections.threads import thread_of
from portal.search import queries as search
from tests.people import browser, person, program
from tests.portal.past_reviews import elsewhere

LINK = "https://github.com/ggml-org/llama.cpp/pull/12"
FORM = {"title": "Again", "operator": "rope", "cause": "other", "conclusion": "Typed with care."}


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (LINK, "http://WWW.github.com:80/GGML-org/llama.cpp//pull/12/", True),
        (LINK, f"{LINK}/files?diff=split#r3", True),
        (LINK, f"{LINK}.diff", True),
        (LINK, "https://github.com/ggerganov/llama.cpp/issues/12#issuecomment-1", True),
        (LINK, f"{LINK}3", False),
        (LINK, "https://github.com/a-fork/llama.cpp/pull/12", False),
        ("https://example.org/t?a=1&id=2", "http://www.example.org/t/?id=2&utm_source=x&a=1#top", True),
        ("https://example.org/t?id=2", "https://example.org/t?id=3", False),
    ],
)
def test_a_thread_is_known_however_its_link_is_spelled(one, other, is_same):
    assert (thread_of(one) == thread_of(other)) is is_same


def test_a_second_record_of_a_thread_is_warned_of_and_can_go_on(user, signed_in):
    first, other = elsewhere(user, "The first", link=LINK), elsewhere(user, "Another")
    again = FORM | {"link": "github.com/ggml-org/llama.cpp/pull/12/files"}
    for path in ("/rejections/new/", f"/rejections/{other.pk}/conclude/"):
        warned = signed_in.post(path, again | {"anyway": "another/thread#1"}).text
        assert all(words in warned for words in ("already recorded", "The first", "Typed with care.", "Save anyway"))
    assert not Rejection.objects.filter(title="Again").exists()
    second = signed_in.post("/rejections/new/", again | {"anyway": first.thread}, follow=True)
    assert "also recorded as" in second.text
    third = program(user).send("rejections", again)
    assert (third.status_code, third.json()["same_thread"]) == (201, [second.context["rejection"].pk, first.pk])
    assert signed_in.post(f"/rejections/{first.pk}/conclude/", FORM | {"link": LINK}).status_code == 302


def test_whoever_recorded_it_or_a_reviewer_deletes_it(revision, run):
    ada, bob, reviewer = person("ada", Role.SUBMITTER), person("bob", Role.SUBMITTER), person("reviewer")
    reworded, lesson = elsewhere(ada, "Zeppelin"), services.pin(elsewhere(ada, "A lesson"), reviewer)
    services.conclude(reworded, reviewer, conclusion="Reworded.")
    run("parity")

    def delete(by, rejection):
        return program(by).delete(f"rejections/{rejection.pk}").status_code

    assert (delete(bob, reworded), delete(ada, lesson), delete(reviewer, revision.rejection)) == (403, 403, 409)
    assert "Delete this rejection?" in browser(ada).get(path := f"/rejections/{reworded.pk}/delete/").text
    assert browser(ada).post(path).status_code == 302
    entry = Entry.objects.first()
    assert (str(entry), entry.detail) == ("ada deleted the rejection of “Zeppelin”", f"{reworded.link}\nReworded.")
    assert (delete(reviewer, lesson), list(Rejection.objects.all())) == (204, [revision.rejection])
    assert not search.search("zeppelin")
