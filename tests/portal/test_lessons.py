import pytest

from kernels import imports
from portal import workflow
from portal.people.roles import Role
from portal.rejections import lessons, services
from portal.rejections.models import Rejection
from portal.workflow.errors import Forbidden, NotAllowed
from tests.import_formats import KERNELBENCH
from tests.portal.past_reviews import elsewhere
from tests.portal.reviewing import person


@pytest.fixture
def reviewer():
    return person("reviewer")


def test_a_reviewer_pins_and_unpins_on_the_card(client, user, reviewer):
    rejection = elsewhere(user, "An idea", conclusion="<i>Launches</i> set the pace.")
    client.force_login(reviewer)
    assert "Pin as a lesson" in client.get(rejection.get_absolute_url()).text
    client.get(f"/rejections/{rejection.pk}/pin")
    assert lessons.pinned() == []
    assert "Unpin the lesson" in client.post(f"/rejections/{rejection.pk}/pin", follow=True).text
    hub = client.get("/operators/rms_norm/").text
    assert hub.index("&lt;i&gt;Launches") < hub.index("Contract and reference")
    assert lessons.pinned("rope") == []
    client.post(f"/rejections/{rejection.pk}/pin", {"unpin": ""})
    assert lessons.pinned() == []


def test_the_api_pins_lists_and_unpins(client, user, reviewer):
    rejection = elsewhere(user, "An idea")
    url = f"/api/v1/rejections/{rejection.pk}/pin"
    assert client.put(url).status_code == 401
    client.force_login(reviewer)
    assert client.put(url).json()["pinned_by"] == "reviewer"
    [lesson] = client.get("/api/v1/lessons?operator=rms_norm").json()["results"]
    assert lesson["url"].endswith(rejection.get_absolute_url())
    assert client.delete(url).json()["pinned_by"] is None


def test_a_submitter_cannot_pin_unpin_or_reword_a_lesson(client, reviewer):
    author = person("submitter", Role.SUBMITTER)
    rejection = elsewhere(author, "An idea")
    client.force_login(author)
    assert "Pin as a lesson" not in client.get(rejection.get_absolute_url()).text
    assert client.post(f"/rejections/{rejection.pk}/pin").status_code == 403
    services.pin(rejection, reviewer)
    assert client.delete(f"/api/v1/rejections/{rejection.pk}/pin").status_code == 403
    with pytest.raises(Forbidden):
        services.conclude(rejection, author, conclusion="Something else.")


def test_a_draft_is_confirmed_before_it_is_pinned(revision, run, reviewer):
    run("parity")
    with pytest.raises(NotAllowed, match="Confirm it"):
        services.pin(Rejection.objects.get(), reviewer)
    services.pin(services.conclude(Rejection.objects.get(), reviewer), reviewer)
    assert [each.url for each in lessons.pinned()] == [f"{revision.get_absolute_url()}#rejection"]


def test_a_rejection_that_is_set_aside_is_a_lesson_no_longer(revision, reviewer):
    workflow.reject(revision, reviewer, "Not worth it.")
    rejection = services.pin(Rejection.objects.get(), reviewer)
    workflow.reopen(revision.review, reviewer, "It may be after all.")
    assert lessons.pinned() == []
    with pytest.raises(NotAllowed, match="set aside"):
        services.pin(rejection, reviewer)


def test_the_lesson_of_an_operator_that_is_not_built_in_has_a_page(user, client):
    revision = workflow.submit(imports.convert(KERNELBENCH), user)
    name = revision.review.operator
    assert revision.title in client.get(f"/operators/{name}/").text
    workflow.reject(revision, user, "The zeppelin hides it.")
    services.pin(revision.rejection, user)
    assert "The zeppelin hides it." in client.get(f"/operators/{name}/").text
    assert client.get(f"/api/v1/lessons?operator={name}").json()["count"] == 1
    assert client.get("/operators/unheard_of/").status_code == 404
    assert client.get("/api/v1/lessons?operator=unheard_of").status_code == 400
