"""Finds where saving a form would erase what was saved after its page was opened."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import BadRequest
from django.forms import BaseForm
from django.http import HttpRequest, QueryDict
from pydantic import TypeAdapter, ValidationError

Seen = Mapping[str, Sequence[str]]
"""By a field's name: the saved value that its editor last saw, then any that they have sent since with no answer."""

_SEEN = TypeAdapter(dict[str, list[str]])


@dataclass(frozen=True)
class Conflict:
    name: str
    saved: str
    yours: str
    is_edited: bool
    """False if the editor left the field as they found it, so that the saved value can take its place."""


def conflicts(saved: Mapping[str, str], sent: Mapping[str, str], seen: Seen) -> list[Conflict]:
    """Return the fields whose saved value is neither one that the editor has seen nor the one that they send."""
    found = []
    for name, yours in sent.items():
        if known := [_text(each) for each in seen.get(name, ())]:
            current, yours = _text(saved.get(name)), _text(yours)
            if current not in (yours, *known):
                found.append(Conflict(name, current, yours, is_edited=yours != known[0]))
    return found


def seen_in(posted: Mapping[str, Any]) -> Seen:
    try:
        return _SEEN.validate_json(posted.get("seen") or "{}")
    except ValidationError:
        raise BadRequest("The field seen must hold lists of texts by their fields' names, as JSON.") from None


class Edit:
    """A form over saved values. The template `forms/edit.html` shows its conflicts, and has its field `seen`."""

    def __init__(self, saved: Mapping[str, Any], posted: Mapping[str, Any], labels: Mapping[str, Any]) -> None:
        self._saved, self._labels = {name: _text(saved.get(name)) for name in labels}, labels
        self.values = {name: posted[name] for name in posted}
        """What to show in the fields: the posted values, and the newer ones where nothing was typed."""
        self.conflicts = conflicts(self._saved, self.values, seen_in(posted))
        self.values |= {each.name: each.saved for each in self.conflicts if not each.is_edited}

    @property
    def seen(self) -> str:
        return json.dumps({name: [value] for name, value in self._saved.items()})

    @property
    def labelled(self) -> list[tuple[str, Conflict]]:
        return [(self._labels.get(each.name, each.name), each) for each in self.conflicts]


def labels_of(form: BaseForm) -> dict[str, str]:
    return {field.name: str(field.label) for field in form}


def edit_with_ticks(unbound: BaseForm, request: HttpRequest) -> tuple[Edit, QueryDict | None]:
    """Return the edit of a form that has checkboxes, which post no value or several, and the data to bind it to."""
    saved = {field.name: _in_words(field.value()) for field in unbound}
    if request.method != "POST":
        return Edit(saved, {}, labels_of(unbound)), None
    data = request.POST.copy()
    sent = {name: each.widget.value_from_datadict(data, request.FILES, name) for name, each in unbound.fields.items()}
    posted = {name: _in_words(value) for name, value in sent.items()} | {"seen": data.get("seen", "")}
    edit = Edit(saved, posted, labels_of(unbound))
    for name in (each.name for each in edit.conflicts if not each.is_edited):
        newer = unbound[name].value()
        data.setlist(name, newer if isinstance(newer, list) else [str(newer)])
    return edit, data


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return ", ".join(sorted(value)) if isinstance(value, list) else _text(value)


def _text(value: object) -> str:
    """Drop what browsers and the workflow change in a text: its kind of line end, and the space around it."""
    return "" if value is None else str(value).replace("\r\n", "\n").strip()
