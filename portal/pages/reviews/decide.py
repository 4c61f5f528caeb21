"""Handles the checklist's form, which saves answers, accepts and rejects."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from portal import workflow
from portal.core.edits import seen_in
from portal.pages.reviews import checklist_form
from portal.pages.reviews.review import find, live, page
from portal.reviews.models import Revision
from portal.workflow.checklists import checklist_of


@login_required
def checklist(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    revision, user, posted = find(pk, number), cast(User, request.user), request.POST.dict()
    if request.method != "POST":  # A GET is the redirect after signing in.
        return redirect(revision)
    action, conclusion = posted.get("action"), posted.get("conclusion", "")
    try:
        _save(revision, user, posted)
        if action == "accept":
            workflow.accept(revision, user, conclusion)
        elif action == "reject":
            details = {name: request.POST.get(name, "") for name in ("cause", "rung", "retry_when")}
            workflow.reject(revision, user, conclusion, **details)
        elif action == "carry":
            workflow.carry_over(revision, user)
    except workflow.NotAllowed as error:
        status = {workflow.Forbidden: 403, workflow.Conflicting: 409}.get(type(error), 400)
        if action == "autosave" and isinstance(error, workflow.Conflicting):
            edit = checklist_form.edit_of(checklist_of(revision, user), posted)
            return render(request, "forms/edit.html", {"edit": edit}, status=status)
        if action == "autosave":
            return HttpResponse(str(error), content_type="text/plain; charset=utf-8", status=status)
        return page(request, find(pk, number), str(error), status)
    if action == "autosave":
        return live(request, pk, number)
    if action in ("accept", "reject"):
        messages.success(request, "Your decision is recorded.")
        return redirect(f"{revision.get_absolute_url()}#main")
    messages.success(request, "Your answers are saved.")
    return redirect(revision)


def _save(revision: Revision, user: User, posted: dict[str, str]) -> None:
    if "template" in posted and posted["template"] != checklist_of(revision, user).template.digest:
        raise workflow.NotAllowed("The checklist was reworded after you opened it. Read it again, then save.")
    workflow.save_checklist(revision, user, *checklist_form.read(posted), posted.get("conclusion"), seen_in(posted))
