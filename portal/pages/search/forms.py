from typing import Any

from django import forms
from django.http import QueryDict

from kernels import operators
from portal.core.forms import ANY, PeriodForm, choice
from portal.core.portable import ByCodePoint
from portal.rejections.models import Cause, Rejection, Source
from portal.search import language
from portal.search.models import Document
from portal.search.queries import Filters
from portal.search.question import MAX_CHARACTERS
from portal.targets.queries import all_targets
from runner.ladder.rungs import RUNGS


class SearchForm(PeriodForm):
    """Holds a query and its filters. The four text filters take any spelling, and list the values that are in use."""

    q = forms.CharField(required=False)
    kind = choice(Document.Kind.choices)
    operator = forms.CharField(required=False, widget=forms.Select)
    hardware = forms.CharField(required=False, widget=forms.Select)
    model = forms.CharField(required=False, widget=forms.Select)
    dtype = forms.CharField(required=False, widget=forms.Select)
    cause = choice(Cause.choices)
    rung = choice((rung, rung) for rung in RUNGS)
    source = choice(Source.choices)
    conclusion = choice([("lacking", "Still a draft")])

    field_order = ["q", "kind", "source", "operator", "hardware", "model", "dtype", "cause", "rung", "conclusion"]

    def __init__(self, query: QueryDict) -> None:
        super().__init__({key: str(value).replace("\0", " ")[:MAX_CHARACTERS] for key, value in query.items()})
        targets = all_targets(with_archived=True).values()
        facets = ("hardware", "model", "dtype")
        elsewhere: list[Any] = list(
            Rejection.objects.filter(revision=None).values(*facets).distinct().order_by(*map(ByCodePoint, facets))
        )
        offered = {
            "operator": operators.names(),
            "hardware": [target.hardware.label for target in targets if target.ranks == 1],
            "model": sorted(target.model.label for target in targets),
            "dtype": sorted(target.dtype for target in targets),
        }
        for name, values in offered.items():
            asked = self.data.get(name, "")
            spellings: dict[str, str] = {}
            for each in filter(None, [*values, *(row.get(name) for row in elsewhere), asked]):
                spellings.setdefault(language.canonical(each), each)
            self.fields[name].widget.choices = [ANY, *((each, each) for each in spellings.values())]
            self.data = {**self.data, name: asked and spellings[language.canonical(asked)]}

    @property
    def filter_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name != "q"]

    @property
    def is_filtered(self) -> bool:
        return any(field.value() for field in self.filter_fields)

    def filters(self, **fixed: Any) -> Filters:
        return Filters(**{name: value for name, value in self.cleaned_data.items() if name != "q"} | fixed)
