"""The pages on which a comment is edited and deleted. Both show it as it was typed, however slow it is to render."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from portal import workflow
from portal.core.edits import Edit, seen_in
from portal.pages.reviews.actions import way_back
from portal.reviews.models import Review
from portal.workflow.discussion import require_may_delete, require_may_edit


@login_required
def edit(request: HttpRequest, pk: int, comment: int) -> HttpResponse:
    user, is_posted = cast(User, request.user), request.method == "POST"
    comments = get_object_or_404(Review, pk=pk).comments
    # If it was deleted while somebody typed, they get their text back with the refusal.
    found = get_object_or_404(comments if is_posted else comments.undeleted(), pk=comment)
    back = f"{way_back(request.GET, found.review)}#comment-{found.pk}"
    try:
        require_may_edit(found, user)
    except workflow.NotAllowed as error:
        raise PermissionDenied(str(error)) from None
    problem, status = "", 200
    if is_posted:
        try:
            workflow.edit_comment(found, user, request.POST.get("body", ""), seen_in(request.POST))
            return redirect(back)
        except workflow.NotAllowed as error:
            problem, status = ("", 409) if isinstance(error, workflow.Conflicting) else (str(error), 400)
            found.refresh_from_db()
    change = Edit({"body": found.body}, request.POST, {"body": "Comment"})
    body = change.values.get("body", found.body)
    shown = {
        "comment": found,
        "body": body,
        "back": back,
        "error": problem,
        "edit": None if found.deleted_at else change,
    }
    return render(request, "reviews/edit_comment.html", shown, status=status)


@login_required
def delete(request: HttpRequest, pk: int, comment: int) -> HttpResponse:
    user = cast(User, request.user)
    found = get_object_or_404(get_object_or_404(Review, pk=pk).comments, pk=comment)
    back = way_back(request.GET, found.review)
    try:
        require_may_delete(found, user)
        if request.method == "POST" and not found.deleted_at:
            workflow.delete_comment(found, user)
    except workflow.NotAllowed as error:
        raise PermissionDenied(str(error)) from None
    if request.method == "POST" or found.deleted_at:
        messages.success(request, "The comment is deleted.")
        return redirect(back)
    shown = {"comment": found, "has_replies": found.replies.undeleted().exists(), "back": f"{back}#comment-{found.pk}"}
    return render(request, "reviews/delete_comment.html", shown)
