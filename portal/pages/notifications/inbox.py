from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.people.access import SignedInRequest, role_required
from portal.people.roles import Role

_PAGE_SIZE = 30


@role_required(Role.READER)
def notifications(request: SignedInRequest) -> HttpResponse:
    listed = request.user.notifications.select_related("event__review")
    page = Paginator(listed, _PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "notifications/inbox.html", {"page": page})


@role_required(Role.READER)
def follow(request: SignedInRequest, pk: int) -> HttpResponse:
    """Open a notification, and mark all those of its review as read, since the review's page shows every event."""
    notification = get_object_or_404(request.user.notifications, pk=pk)
    request.user.notifications.filter(event__review=notification.event.review_id).update(is_read=True)
    return redirect(notification.path)


@role_required(Role.READER)
@require_POST
def read(request: SignedInRequest, pk: int) -> HttpResponse:
    """Mark notifications as read, up to the newest that the page showed."""
    request.user.notifications.filter(pk__lte=pk).update(is_read=True)
    return redirect("notifications")
