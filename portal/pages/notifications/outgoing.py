from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.core.edits import edit_with_ticks
from portal.notifications import outbox, webhooks
from portal.notifications.models import Delivery, Email, Webhook
from portal.pages.notifications.forms import WebhookForm
from portal.people.access import role_required
from portal.people.roles import Role

_PAGE_SIZE = 30


@role_required(Role.ADMIN)
def all_webhooks(request: HttpRequest) -> HttpResponse:
    form = WebhookForm(request.POST or None)
    if form.is_valid():
        return redirect(form.save())
    return render(request, "notifications/webhooks.html", {"form": form, "webhooks": Webhook.objects.all()})


@role_required(Role.ADMIN)
@never_cache
def webhook(request: HttpRequest, pk: int) -> HttpResponse:
    shown = get_object_or_404(Webhook, pk=pk)
    edit, data = edit_with_ticks(WebhookForm(instance=shown), request)
    form = WebhookForm(data, instance=Webhook.objects.get(pk=pk))
    if form.is_valid() and not edit.conflicts:
        messages.success(request, "Saved.")
        return redirect(form.save())
    page = Paginator(shown.deliveries.all(), _PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"webhook": shown, "form": form, "edit": edit, "page": page}
    return render(request, "notifications/webhook.html", context, status=409 if edit.conflicts else 200)


@role_required(Role.ADMIN)
@require_POST
def ping(request: HttpRequest, pk: int) -> HttpResponse:
    delivery = webhooks.ping(get_object_or_404(Webhook, pk=pk))
    messages.success(request, "A ping is on its way. Reload in a few seconds to see the answer.")
    return redirect(delivery.webhook)


@role_required(Role.ADMIN)
@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    get_object_or_404(Webhook, pk=pk).delete()
    messages.success(request, "Deleted the webhook and its log.")
    return redirect("webhooks")


@role_required(Role.ADMIN)
@require_POST
def redeliver(request: HttpRequest, pk: int) -> HttpResponse:
    delivery = get_object_or_404(Delivery, pk=pk)
    outbox.send_again(Delivery.objects.filter(pk=pk))
    messages.success(request, "It will be sent again in a few seconds, with the same id.")
    return redirect(delivery.webhook)


@role_required(Role.ADMIN)
def unsent_mail(request: HttpRequest) -> HttpResponse:
    unsent = Email.objects.exclude(state=Email.State.DELIVERED)
    if request.method == "POST":
        outbox.send_again(unsent)
        messages.success(request, "They will be tried again in a few seconds.")
        return redirect("outgoing-mail")
    page = Paginator(unsent, _PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "notifications/mail.html", {"page": page, "host": settings.EMAIL_HOST})
