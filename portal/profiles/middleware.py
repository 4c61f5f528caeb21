"""Keeps the small size limit for every request but a profile's upload, for which the server admits large ones."""

from collections.abc import Callable

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse

from portal.people.access import require
from portal.people.roles import Role

Handler = Callable[[HttpRequest], HttpResponse]


def limit_bodies(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        length, limit = str(request.META.get("CONTENT_LENGTH")), settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if length.isdecimal() and int(length) > limit:
            problem = f"The request is over {limit >> 20} MiB."
            if request.path.startswith("/api/"):
                return JsonResponse({"error": problem, "code": "too_large", "problems": {}}, status=413)
            if request.path != reverse("upload-profile"):
                return HttpResponse(problem, "text/plain", status=413)
            if not request.user.is_authenticated:
                return redirect_to_login(request.path)
            require(request.user, Role.SUBMITTER)
        return get_response(request)

    return middleware
