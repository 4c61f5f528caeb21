import pytest
from django.db import transaction
from django.utils import timezone

from portal import workflow
from portal.notifications import mail
from portal.notifications.models import Email, Notification
from portal.people import invitations
from portal.people.roles import Role
from tests.kernels import example
from tests.people import browser, person
from tests.servers import dead_port, mail_server


@pytest.fixture
def user():
    return person("author")


@pytest.fixture
def reviewer():
    return person("reviewer")


@pytest.fixture
def mailbox(settings):
    with mail_server() as mailbox:
        settings.EMAIL_BACKEND, settings.EMAIL_USE_TLS = "django.core.mail.backends.smtp.EmailBackend", False
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", mailbox.port
        settings.PUBLIC_URL = "https://headroom.example.org"
        yield mailbox


def told(user):
    return [each.headline for each in user.notifications.order_by("pk")]


def test_those_concerned_are_told_and_nobody_of_their_own_act(revision, user, reviewer, run):
    bystander = person("bystander")
    workflow.add_reviewer(revision.review, user, reviewer)
    run()
    workflow.reply(workflow.comment(revision.review, reviewer, "Why fp32?"), user, "For the sum.")
    workflow.reject(revision, reviewer, "Not worth it.")
    assert told(user) == ["The run ended: eligible", "reviewer commented", "reviewer rejected it"]
    assert told(reviewer) == ["author asked you to review it", "The run ended: eligible", "author commented"]
    assert told(bystander) == []


def test_following_a_notification_reads_it(revision, user, reviewer, run):
    run("parity")
    workflow.comment(workflow.submit(example("silu_mul/c"), user).review, reviewer, "<b>bold</b>")
    session, (second, first) = browser(user), user.notifications.all()
    page = session.get("/notifications/").text
    assert "rejected at parity" in page
    assert "&lt;b&gt;bold" in page
    assert browser(reviewer).get(f"/notifications/{first.pk}/").status_code == 404
    assert session.get(f"/notifications/{first.pk}/").url == revision.get_absolute_url()
    assert list(user.notifications.filter(is_read=False)) == [second]
    session.post(f"/notifications/{second.pk}/read")
    assert "Unread" not in session.get("/notifications/").text


def test_a_change_that_is_rolled_back_tells_nobody(mailbox, revision, reviewer):
    with transaction.atomic():
        workflow.comment(revision.review, reviewer, "Never mind.")
        transaction.set_rollback(True)
    assert not Notification.objects.exists()
    assert not Email.objects.exists()


def test_e_mail_leaves_after_the_request_and_a_title_adds_no_header(mailbox, revision, reviewer):
    type(revision.review).objects.update(title="Größer\r\nBcc: spy@example.org")
    comment = workflow.comment(revision.review, reviewer, "a < b & c")
    assert mailbox.received == []
    mail.send_due()
    mail.send_due()
    [(recipients, message)] = mailbox.received
    assert (recipients, message["Bcc"]) == (["author@example.org"], None)
    assert message["Subject"].strip() == "[Headroom] #1 Größer Bcc: spy@example.org"
    assert "> a < b & c" in message.get_content()
    assert f"https://headroom.example.org{comment.get_absolute_url()}" in message.get_content()


def test_e_mail_can_be_switched_off(mailbox, revision, user, reviewer):
    browser(user).post("/settings/", {"email": user.email})
    workflow.comment(revision.review, reviewer, "Hello.")
    assert told(user) == ["reviewer commented"]
    assert not Email.objects.exists()


def test_e_mail_waits_out_a_dead_server_and_a_refused_address_holds_up_no_other(mailbox, settings):
    admin = person("boss", Role.ADMIN)
    links = [invitations.invite(admin, Role.READER, f"{name}@example.org") for name in ("unknown", "known")]
    with dead_port() as settings.EMAIL_PORT:
        mail.send_due()
    assert "refused" in browser(admin).get("/settings/mail/").text
    settings.EMAIL_PORT = mailbox.port
    Email.objects.update(due_at=timezone.now())
    mail.send_due()
    [(recipients, message)] = mailbox.received
    assert recipients == ["known@example.org"]
    assert links[1] in message.get_content()
    assert "No such mailbox" in Email.objects.get().result
