import pytest
import standardwebhooks
from django.utils import timezone

from portal import workflow
from portal.notifications import outbox, webhooks
from portal.notifications.models import Delivery, Webhook
from portal.people.roles import Role
from tests.kernels import example
from tests.people import browser, person
from tests.servers import Receiver, dead_port, serving


@pytest.fixture
def receiver():
    with serving(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def admin():
    return browser(person("boss", Role.ADMIN))


@pytest.fixture
def webhook(admin, receiver):
    admin.post("/settings/webhooks/", {"url": receiver.url})
    return Webhook.objects.get()


def send_now(webhook):
    Delivery.objects.update(due_at=timezone.now())
    webhooks.send_due(webhook)


def test_an_independent_library_verifies_each_event(webhook, receiver, user, run):
    workflow.submit(example("rms_norm/c"), user)
    run("parity")
    assert receiver.received == []
    webhooks.send_due(webhook)
    verifier = standardwebhooks.Webhook(webhook.secret)
    submitted, finished = (verifier.verify(body, headers) for headers, body in receiver.received)
    assert (submitted["type"], submitted["data"]["actor"]) == ("review.submitted", "author")
    assert (finished["data"]["revision"]["verdict"], finished["data"]["details"]["rung"]) == ("rejected", "parity")
    headers, body = receiver.received[0]
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        verifier.verify(body, headers | {"Webhook-Timestamp": str(int(headers["Webhook-Timestamp"]) + 1)})


def test_a_webhook_gets_only_the_kinds_it_asks_for(admin, webhook, receiver, user):
    admin.post(webhook.get_absolute_url(), {"url": receiver.url, "kinds": ["withdrawn"]})
    workflow.withdraw(workflow.submit(example("rms_norm/c"), user).review, user)
    assert [delivery.type for delivery in webhook.deliveries.all()] == ["review.withdrawn"]


def test_a_failure_is_tried_again_later_with_the_same_id(admin, webhook, receiver):
    receiver.status = 503
    admin.post(f"/settings/webhooks/{webhook.pk}/ping")
    webhooks.send_due(webhook)
    webhooks.send_due(webhook)
    assert "1 try · HTTP 503" in admin.get(webhook.get_absolute_url()).text
    receiver.status = 200
    send_now(webhook)
    send_now(webhook)
    assert [headers["Webhook-Id"] for headers, _ in receiver.received] == [str(Delivery.objects.get().uuid)] * 2


def test_what_was_given_up_stays_in_the_log_and_can_be_sent_again(admin, webhook, receiver):
    delivery = webhooks.ping(webhook)
    with dead_port() as port:
        webhook.url = f"http://127.0.0.1:{port}"
        Delivery.objects.update(tries=outbox.MAX_TRIES - 1)
        send_now(webhook)
    assert Delivery.objects.get().state == "failed"
    webhook.refresh_from_db()
    admin.post(f"/settings/deliveries/{delivery.pk}/again")
    webhooks.send_due(webhook)
    assert (Delivery.objects.get().state, len(receiver.received)) == ("delivered", 1)


def test_a_redirect_is_not_followed(webhook, receiver):
    with serving(Receiver()) as elsewhere:
        receiver.status, receiver.headers = 307, {"Location": elsewhere.url}
        webhooks.ping(webhook)
        webhooks.send_due(webhook)
    assert elsewhere.received == []
    assert Delivery.objects.get().result == "HTTP 307. Redirects are not followed."


def test_only_a_web_address_is_taken(admin):
    assert "valid URL" in admin.post("/settings/webhooks/", {"url": "ftp://example.org/"}).text
    assert not Webhook.objects.exists()
