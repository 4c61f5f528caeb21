"""The page for writing the claim of a patch that `submit` sent without one."""

from typing import Any, cast

from django import forms
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from kernels import operators
from kernels.manifest import MANIFEST, Claim, ManifestError
from kernels.patches import why_takes_no_patch
from kernels.submission import SubmissionError
from portal import workflow
from portal.pages.reviews.forms import ClaimForm
from portal.reviews import diff, matching
from portal.reviews.models import UnclaimedPatch
from portal.reviews.permissions import may_claim


class PatchClaimForm(ClaimForm):
    operator = forms.ChoiceField(
        label="Nearest operator",
        help_text="It chooses the checklist.",
        choices=[("", "Choose one"), *((name, name) for name in operators.names())],
    )
    kernels = forms.CharField(
        label="Changed kernels",
        help_text="Parts of their names in a profile, with commas between.",
        widget=forms.TextInput({"spellcheck": "false", "autocapitalize": "off", "class": "code"}),
    )

    def __init__(self, patch: UnclaimedPatch, *args: Any) -> None:
        super().__init__(*args)
        self._tables = tables = patch.tables
        del self.fields["pull_request"]
        self.targets = {name: each for name, each in self.targets.items() if not why_takes_no_patch(each)}
        self.fields["target"] = forms.ChoiceField(
            choices=[("", "Choose one"), *((each, each) for each in self.targets)]
        )
        given = {key: tables.get(key) for key in ("title", "operator")} | tables.get("claim", {})
        self.initial = {key: value for key, value in given.items() if key in (*Claim.model_fields, "title", "operator")}
        self.initial["kernels"] = ", ".join(patch.patch.kernels)

    def tables(self) -> dict[str, Any]:
        """Return the whole manifest. Names that were typed are no guess. Raises ManifestError."""
        values, patch = self.cleaned_data, dict(self._tables["patch"])
        if "kernels" in self.changed_data:
            patch.pop("guessed", None)
            patch["kernels"] = [name for each in values["kernels"].split(",") if (name := each.strip())]
        claim = self.claim().model_dump(exclude_none=True)
        return {"title": values["title"], "operator": values["operator"], "patch": patch, "claim": claim}


@login_required
def claim(request: HttpRequest, pk: int) -> HttpResponse:
    patch, user = get_object_or_404(UnclaimedPatch, pk=pk), cast(User, request.user)
    if patch.review and request.method != "POST":
        return redirect(patch.review)
    if not may_claim(patch, user):
        raise PermissionDenied("Only the patch's author or a reviewer can write its claim.")
    form = PatchClaimForm(patch, request.POST if request.method == "POST" else None)
    try:
        if form.is_valid():
            return redirect(workflow.claim_patch(patch, user, form.tables()))
    except ManifestError as error:
        form.show(error)
    except (workflow.NotAllowed, SubmissionError) as error:
        form.add_error(None, str(error))
    sources = {name: text for name, text in patch.files.items() if name != MANIFEST}
    context = {
        "patch": patch,
        "form": form,
        "files": diff.listing(diff.Side("r1", sources), []),
        "max_lines": matching.MAX_LINES,
        "revision": {"number": 1},
        "margins": {name: each.margin for name, each in form.targets.items()},
    }
    return render(request, "patches/claim.html", context, status=400 if form.errors else 200)
