"""The page for submitting a new review, or a new revision of one."""

from collections.abc import Mapping
from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from kernels import listing, operators, submission
from kernels.manifest import MANIFEST, Manifest, ManifestError
from kernels.nul import refuse_nul
from kernels.submission import Submission, SubmissionError
from portal import workflow
from portal.operators.examples import starting_points
from portal.pages.reviews import prefill
from portal.pages.reviews.forms import Editor, ManifestForm, blank_patch, fields_of, read_files
from portal.people.roles import Role, has_role
from portal.reviews.code_digest import code_digest
from portal.reviews.models import Review, Revision
from portal.targets.queries import all_targets


@login_required
def submit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    review = own_review(request, pk)
    if request.method == "POST":
        return _receive(request, review)
    if start := _starting_point(review, request.GET.get("example")):
        return _filled_from(request, review, start)
    if not review and (target := all_targets().get(request.GET.get("target", ""))) and target.takes_patches:
        return _page(request, review, ManifestForm(), Editor.of(blank_patch(target)))
    blank = {"dtypes": ["bfloat16", "float16", "float32"], "layouts": ["contiguous"], "deterministic": True}
    return _page(request, review, _form(request, review, blank), Editor.of({"kernel.py": ""}))


def own_review(request: HttpRequest, pk: int | None) -> Review | None:
    """Return the review to revise, if any. Refuse now whoever the workflow would refuse after the form is filled."""
    review = None if pk is None else get_object_or_404(Review, pk=pk)
    if not has_role(request.user, Role.SUBMITTER):
        raise PermissionDenied("To submit you need the submitter role. Ask an administrator for it.")
    if review and not review.may_be_revised_by(request.user):
        raise PermissionDenied("Only its author can revise a review.")
    return review


def _receive(request: HttpRequest, review: Review | None) -> HttpResponse:
    form, uploads = ManifestForm(request.POST), request.FILES.getlist("upload")
    editor = Editor.posted(request.POST)
    has_fields = form.is_valid()
    if not editor.panes.is_valid():
        form.add_error(None, "A file's name or source holds a NUL character (U+0000). Remove it.")
        return _page(request, review, form, editor, status=400)
    try:
        content = read_files(editor, uploads)
    except SubmissionError as error:
        form.add_error(None, str(error))
        return _page(request, review, form, editor, status=400)

    if content.left_out:
        messages.warning(request, listing.describe(content.left_out))
    # From here on the files are in the panes, so that an error costs no second upload.
    editor, has_manifest = Editor.of(content.files), MANIFEST in content.files
    try:
        if "load" in request.POST:
            if not has_manifest:
                return _page(request, review, form, editor)
            refuse_nul(content.manifest)  # In a field, a browser would replace it without a word.
            return _filled_from(
                request, review, content, said=f"Loaded {len(content.files)} files. Check them, then submit."
            )
        if not has_manifest:
            if not has_fields:
                return _page(request, review, form, editor, status=400)
            content = _with_manifest(content, form.manifest(), review)
        user, url = cast(User, request.user), request.POST.get("pull_request", "")
        revision = (
            workflow.revise(review, content, user) if review else workflow.submit(content, user, pull_request=url)
        )
    except (ManifestError, SubmissionError, workflow.NotAllowed) as error:
        if isinstance(error, ManifestError) and not has_manifest:
            form.show(error)
        else:
            form.add_error(
                None, f"{MANIFEST} needs mending below. {error}" if isinstance(error, ManifestError) else str(error)
            )
        return _page(request, review, form, editor, status=400)
    if number := revision.events.latest("pk").data.get("repeats"):
        outcome = "They are being run again." if revision.jobs.exists() else "Its failure stands, so nothing is run."
        messages.info(request, f"Revision {revision.number} has the files of revision {number}. {outcome}")
    return redirect(revision.review)


def _with_manifest(source: Submission, manifest: Manifest, review: Review | None) -> Submission:
    """Add the form's manifest. If an earlier revision says the same, its files are used, with their own layout."""
    content = submission.from_texts([*source.files.items(), (MANIFEST, manifest.to_toml())])
    alike = Revision.objects.filter(review=review, submission__code_digest=code_digest(content.files))
    for revision in alike.order_by("-number"):
        earlier = revision.submission.content
        if {**earlier.files, MANIFEST: ""} == {**content.files, MANIFEST: ""} and earlier.manifest == manifest:
            return earlier
    return content


def _starting_point(review: Review | None, name: str | None) -> Submission | None:
    """Return the example of this name, or the review's revision of this number. By default that is its latest."""
    if name is None:
        latest = review.revisions.order_by("number").last() if review else None
        return latest.submission.content if latest else None
    if review and name.isdecimal() and len(name) < 10:
        return get_object_or_404(review.revisions, number=int(name)).submission.content
    operator, _, folder = name.partition("/")
    if operator not in operators.names() or folder not in operators.examples(operator):
        raise Http404
    return submission.from_folder(operators.examples(operator)[folder])


def _filled_from(request: HttpRequest, review: Review | None, content: Submission, said: str = "") -> HttpResponse:
    if said:
        messages.success(request, said)
    if not content.manifest.is_editable_in_form:  # The fields cannot hold it, so the manifest is edited as a file.
        return _page(request, review, ManifestForm(), Editor.of(content.files))
    source = {name: text for name, text in content.files.items() if name != MANIFEST}
    return _page(request, review, _form(request, review, fields_of(content.manifest)), Editor.of(source))


def _form(request: HttpRequest, review: Review | None, initial: Mapping[str, Any]) -> ManifestForm:
    form, query = ManifestForm(), request.GET.dict()
    if review and review.state == Review.State.DRAFT and request.method == "GET":  # An upload brings its own claim.
        claim = review.claim().model_dump()
        query["target"] = claim.pop("target")
        initial = {"operator": review.operator, **initial, **claim, "title": review.title}
    values = prefill.prefilled(initial, query, form.targets)
    prefill.warn_of_another_target(request, values, form.targets)
    form.start_from(values | {"pull_request": request.POST.get("pull_request")})
    return form


def _page(
    request: HttpRequest, review: Review | None, form: ManifestForm, editor: Editor, status: int = 200
) -> HttpResponse:
    revisions = list(Revision.objects.filter(review=review).order_by("-number").only("number", "title"))
    usual = revisions[0].number if revisions else f"{form['operator'].value()}/{form['language'].value() or 'triton'}"
    context = {
        "review": review,
        "revisions": revisions,
        "form": form,
        "panes": editor.panes,
        "editor": editor,
        "examples": {
            name: starting_points(name) for name in operators.names() if not review or name == review.operator
        },
        "brought": {key: request.GET[key] for key in prefill.KEYS if key in request.GET},
        "picked": request.GET.get("example") or str(usual),
        "has_manifest": any(pane["name"].value() == MANIFEST for pane in editor.panes),
        "margins": {name: target.margin for name, target in form.targets.items()},
        "max_files": submission.MAX_FILES,
        "max_bytes": submission.MAX_BYTES,
    }
    return render(request, "reviews/submit.html", context, status=status)
