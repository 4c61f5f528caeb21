"""Loads, updates and removes the field's rejections: ideas that other projects tried, which come with Headroom."""

import datetime
from pathlib import Path
from typing import Any

import yaml
from django.db import transaction
from django.db.models import QuerySet
from pydantic import BaseModel, ConfigDict, Field

from portal.audit import log
from portal.bundles.addresses import Addresses
from portal.rejections.models import Cause, Outcome, Rejection
from portal.rejections.threads import thread_of
from portal.search import entries, index
from portal.search.models import Document

FOLDER = Path(__file__).resolve().with_name("field_rejections")
_COLLECTION = "the field"
"""No import can have this name, since it has a space."""


class Record(BaseModel):
    """One entry of a shipped file. Its link identifies it from release to release."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str = Field(min_length=1, max_length=200)
    link: str = Field(max_length=500)
    project: str = Field(min_length=1, max_length=64)
    date: datetime.date
    """The day on which the thread began."""
    outcome: Outcome
    operator: str
    also: list[str] = []
    hardware: str = Field("", max_length=64)
    model: str = Field("", max_length=200)
    dtype: str = Field("", max_length=64)
    hypothesis: str = Field(min_length=1)
    figures: str = ""
    cause: Cause
    conclusion: str = Field(min_length=1)
    retry_when: str = Field(min_length=1)

    @property
    def values(self) -> dict[str, Any]:
        """Return the fields of its rejection."""
        created_at = datetime.datetime.combine(self.date, datetime.time(), datetime.UTC)
        return self.model_dump(mode="json", exclude={"date"}) | {"created_at": created_at}


def shipped() -> list[Record]:
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    texts = (path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.yaml")))
    return [Record.model_validate(each) for text in texts for each in yaml.load(text, loader)]


def loaded() -> QuerySet[Rejection]:
    return Rejection.objects.filter(is_shipped=True).order_by("pk")


def missing() -> int:
    """Count the shipped records that this portal lacks."""
    return len({thread_of(record.link) for record in shipped()} - {row.thread for row in loaded()})


@transaction.atomic
def keep_current(*, may_load: bool = True) -> None:
    """Update them to this release's, or load them if this portal has never had them. What was removed stays so."""
    if loaded().exists() or (may_load and not _addresses().known):
        _update(with_removed=False)


@transaction.atomic
def load() -> str:
    """Load all of them, also those that were removed or deleted. Returns a sentence that says what happened."""
    if count := _update(with_removed=True):
        return f"Loaded {count} of the field's rejections."
    return "The field's rejections are here already."


@transaction.atomic
def remove() -> str:
    if not (rows := list(loaded())):
        return "The field's rejections are not loaded."
    _addresses().keep((row.thread, row) for row in rows)
    _delete(rows)
    log.record(log.Kind.DATA, f"removed the field's rejections: {len(rows)} in all")
    return "The field's rejections are removed."


def _update(*, with_removed: bool) -> int:
    """Add, correct and withdraw rejections, and return how many were added. What the team changed is left alone."""
    records, addresses = {thread_of(record.link): record for record in shipped()}, _addresses()
    present = {row.thread: row for row in loaded()}
    wanted = [key for key in records if key not in present and (with_removed or key not in addresses.known)]
    added = [Rejection(**records[key].values | addresses.restored(key), is_shipped=True) for key in wanted]
    Rejection.objects.bulk_create(added)
    _addresses().keep(((row.thread, row) for row in added), with_edits=False)
    index.put([entries.of_rejection(row) for row in loaded().filter(pk__in=[row.pk for row in added])])
    corrected = [row for key, row in present.items() if key in records and _correct(row, records[key])]
    withdrawn = [row for key, row in present.items() if key not in records and not (row.is_pinned or row.concluded_by)]
    _delete(withdrawn)
    addresses.forget(row.thread for row in withdrawn)
    counts = {"added": len(added), "corrected": len(corrected), "withdrawn": len(withdrawn)}
    if changes := ", ".join(f"{count} {verb}" for verb, count in counts.items() if count):
        log.record(log.Kind.DATA, f"{'updated' if present else 'loaded'} the field's rejections: {changes}")
    return len(added)


def _correct(row: Rejection, record: Record) -> bool:
    values = {name: value for name, value in record.values.items() if name not in row.edited}
    if changed := [name for name, value in values.items() if value != getattr(row, name)]:
        vars(row).update(values)
        row.save(update_fields=changed)
    return bool(changed)


def _addresses() -> Addresses:
    return Addresses(_COLLECTION, Rejection)


def _delete(rows: list[Rejection]) -> None:
    index.remove(Document.objects.filter(rejection__in=rows))
    Rejection.objects.filter(pk__in=[row.pk for row in rows]).delete()
