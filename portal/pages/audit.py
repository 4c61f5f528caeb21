"""The audit log's page, for administrators."""

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render

from portal.audit.models import COLUMNS, LOOKUPS, Entry
from portal.core import csv_export
from portal.core.forms import PeriodForm, choice
from portal.people.access import role_required
from portal.people.roles import Role

_PAGE_SIZE = 50


class EntryForm(PeriodForm):
    kind = choice(Entry.Kind.choices)
    actor = forms.CharField(label="By", required=False, max_length=150)

    field_order = ["kind", "actor"]


@role_required(Role.ADMIN)
def entries(request: HttpRequest) -> HttpResponseBase:
    form = EntryForm(request.GET)
    if not form.is_valid():
        return render(request, "audit/entries.html", {"form": form}, status=400)
    found = Entry.objects.filter(**{LOOKUPS[name]: value for name, value in form.cleaned_data.items() if value})
    if csv_export.is_requested(request):
        return csv_export.response("audit-log", COLUMNS, found.values_list(*COLUMNS).iterator())
    page = Paginator(found, _PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "audit/entries.html", {"form": form, "page": page})
