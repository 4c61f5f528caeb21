from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import QueryDict

from kernels import operators
from portal.core.forms import ANY, PeriodForm, choice
from portal.rejections import choices
from portal.rejections.models import Cause, Source
from portal.search import language, tags
from portal.search.models import Document
from portal.search.queries import Filters
from portal.search.question import MAX_CHARACTERS
from runner.ladder.rungs import RUNGS

_OF_THE_QUERY = ("q", "as_typed")


class SearchForm(PeriodForm):
    """Holds a query and its filters. The four text filters take any spelling, and list the values that are in use."""

    q = forms.CharField(required=False)
    as_typed = forms.BooleanField(required=False)
    kind = choice(Document.Kind.choices)
    operator = forms.CharField(required=False, widget=forms.Select)
    hardware = forms.CharField(required=False, widget=forms.Select)
    model = forms.CharField(required=False, widget=forms.Select)
    dtype = forms.CharField(required=False, widget=forms.Select)
    cause = choice(Cause.choices)
    rung = choice(((rung, rung) for rung in RUNGS), "Check")
    source = choice(Source.choices)
    conclusion = choice([("lacking", "Still a draft")])

    field_order = ["q", "kind", "source", "operator", "hardware", "model", "dtype", "cause", "rung", "conclusion"]

    def __init__(self, query: QueryDict) -> None:
        super().__init__({key: str(value).replace("\0", " ")[:MAX_CHARACTERS] for key, value in query.items()})
        self._offer("operator", [("", _options(operators.names()))])
        self._offer("hardware", choices.of_hardware(only_in_use=True))
        self._offer("model", choices.of_models(only_in_use=True))
        dtypes = {language.canonical(each): each for each in reversed(choices.dtypes())}
        self._offer("dtype", [("", _options(sorted(dtypes.values())))])

    def _offer(self, name: str, groups: choices.Groups) -> None:
        """Give a filter its options, and choose the one that the address spells in its own way."""
        known = {tags.key_of(name, value): value for _, options in groups for value, _ in options}
        asked = self.data.get(name, "").strip()
        chosen = asked and known.get(tags.key_of(name, asked), asked)
        unlisted = _options([chosen]) if chosen and chosen not in known.values() else []
        self.fields[name].widget.choices = [ANY, *groups, *unlisted]
        self.data = {**self.data, name: chosen}

    @property
    def filter_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in _OF_THE_QUERY]

    @property
    def is_filtered(self) -> bool:
        return any(field.value() for field in self.filter_fields)

    @property
    def is_filtered_beyond_source(self) -> bool:
        return any(field.value() for field in self.filter_fields if field.name != "source")

    def filters(self, **fixed: Any) -> Filters:
        return Filters(
            **{name: value for name, value in self.cleaned_data.items() if name not in _OF_THE_QUERY} | fixed
        )


def _options(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(name, name) for name in names]
