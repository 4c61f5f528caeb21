"""The page on which an author attaches figures, and removes them."""

from typing import cast

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from portal.attachments import results, services
from portal.attachments.models import Attachment
from portal.pages.reviews.review import find
from portal.workflow.errors import NotAllowed


class AttachmentForm(forms.Form):
    side = forms.ChoiceField(label="Measured", choices=Attachment.Side.choices, widget=forms.RadioSelect)
    file = forms.FileField(label="The saved result", help_text="JSON, or a log.", required=False)
    text = forms.CharField(
        label="Or what the tool printed",
        widget=forms.Textarea({"rows": 12, "wrap": "off", "spellcheck": "false", "class": "code"}),
        required=False,
    )


@login_required
def attach(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    revision, user = find(pk, number), cast(User, request.user)
    if not services.may_attach(revision, user):
        raise PermissionDenied("Only a review's author can attach figures to it.")
    form = AttachmentForm(request.POST, request.FILES) if request.method == "POST" else AttachmentForm()
    if form.is_valid():
        side, file, text = (form.cleaned_data[name] for name in ("side", "file", "text"))
        try:
            if file and text:
                raise NotAllowed("Give a file or paste a result, and attach the other afterwards.")
            text, name = (results.read_text(file), file.name) if file else (text, "")
            services.attach(revision, user, side=side, name=name, text=text)
            return redirect(f"{revision.get_absolute_url()}#authors-figures")
        except (NotAllowed, results.ResultError) as error:
            form.add_error("file" if file else "text", str(error))
    attachments = Attachment.objects.filter(revision=revision)
    context = {"revision": revision, "form": form, "attachments": attachments, "tools": results.TOOLS_IN_WORDS}
    return render(request, "attachments/attach.html", context, status=400 if form.errors else 200)


@login_required
def remove(request: HttpRequest, pk: int, number: int, attachment: int) -> HttpResponse:
    found = get_object_or_404(Attachment, revision=find(pk, number), pk=attachment)
    try:
        if request.method == "POST":
            services.remove(found, cast(User, request.user))
    except NotAllowed as error:
        messages.error(request, str(error))
    return redirect("attach", pk, number)
