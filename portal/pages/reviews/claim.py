"""The page for filing a claim before any code exists, and for changing one."""

from typing import Any, cast

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from kernels.manifest import ManifestError
from kernels.submission import SubmissionError
from portal import workflow
from portal.core.edits import Edit, labels_of
from portal.pages.reviews import prefill
from portal.pages.reviews.forms import ClaimForm
from portal.pages.reviews.submit import own_review
from portal.reviews.models import Review


@login_required
def claim(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    review, user = own_review(request, pk), cast(User, request.user)
    saved = _initial(review) if review else {}
    edit = Edit(saved, request.POST, labels_of(ClaimForm()))
    form = ClaimForm(edit.values if request.method == "POST" else None)
    if review:
        form.start_from(saved)
        del form.fields["operator"], form.fields["pull_request"]
    else:
        form.start_from(prefill.prefilled({}, request.GET, form.targets))
        prefill.warn_of_another_target(request, form.initial, form.targets)
    try:
        if form.is_valid() and not edit.conflicts:
            values = form.cleaned_data
            if review:
                workflow.amend_claim(review, user, title=values["title"], claim=form.claim())
            else:
                fields = {name: values[name] for name in ("title", "operator", "pull_request")}
                review = workflow.file_claim(user, claim=form.claim(), **fields)
            return redirect(review)
    except ManifestError as error:
        form.show(error)
    except (workflow.NotAllowed, SubmissionError) as error:
        form.add_error(None, str(error))
    margins = {name: each.margin for name, each in form.targets.items()}
    context = {"review": review, "form": form, "edit": edit, "margins": margins}
    return render(
        request, "reviews/file_claim.html", context, status=409 if edit.conflicts else 400 if form.errors else 200
    )


def _initial(review: Review) -> dict[str, Any]:
    return {"title": review.title, "operator": review.operator, **review.claim().model_dump()}
