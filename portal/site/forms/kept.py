"""Stores a form that could not be taken, with its files, for its owner alone and for a day."""

from base64 import b64decode, b64encode
from datetime import timedelta
from urllib.parse import urlsplit

from django.contrib.auth.models import AnonymousUser, User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.http import HttpRequest
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from portal.people.models import KeptForm
from portal.site.forms import stamp
from portal.site.intake.limits import usual_limit

FIELD = "kept_form"
"""Names the kept form whose files go with a request, since a page cannot choose files."""
MOST_A_PERSON = 10
_MAX_AGE = timedelta(days=1)
_ATTACHED = "headroom.kept_form"


def keep(request: HttpRequest, owner: User) -> KeptForm:
    """Store the request's form. Files over the usual limit on a request are only named."""
    skipped = (FIELD, stamp.FIELD, stamp.CSRF_FIELD)
    fields = [[name, value] for name, values in request.POST.lists() if name not in skipped for value in values]
    uploads = [(field, upload) for field, uploads in request.FILES.lists() for upload in uploads]
    fit = sum(upload.size or 0 for _, upload in uploads) <= usual_limit()
    files = [
        {"field": field, "name": upload.name, "content": b64encode(upload.read()).decode() if fit else None}
        for field, upload in uploads
    ]
    page = own_page(request, request.headers.get("Referer", ""))
    form = owner.kept_forms.create(action=request.get_full_path(), page=page, fields=fields, files=files)
    older = owner.kept_forms.order_by("-pk").values_list("pk", flat=True)[MOST_A_PERSON:]
    KeptForm.objects.filter(pk__in=list(older)).delete()
    return form


def find(pk: int, user: User | AnonymousUser) -> KeptForm | None:
    return KeptForm.objects.filter(pk=pk, owner=user.pk, created_at__gte=timezone.now() - _MAX_AGE).first()


def attach_files(request: HttpRequest, owner: User) -> None:
    """Give a request the files of the kept form that it names."""
    number = request.POST.get(FIELD, "")
    if form := number.isdecimal() and len(number) < 18 and find(int(number), owner):
        request.META[_ATTACHED] = form.pk
        for file in form.files:
            if file["content"] is not None:
                request.FILES.appendlist(file["field"], SimpleUploadedFile(file["name"], b64decode(file["content"])))


def forget_attached(request: HttpRequest) -> None:
    if _ATTACHED in request.META:
        KeptForm.objects.filter(pk=request.META[_ATTACHED]).delete()


def remove_expired() -> None:
    KeptForm.objects.filter(created_at__lt=timezone.now() - _MAX_AGE).delete()


def own_page(request: HttpRequest, url: str) -> str:
    """Return the path and query of a URL if it is this portal's, and else the home page's."""
    if not (url.isprintable() and url_has_allowed_host_and_scheme(url, request.get_host())):
        return "/"
    return urlsplit(url)._replace(scheme="", netloc="", path="/" + urlsplit(url).path.lstrip("/\\")).geturl()
