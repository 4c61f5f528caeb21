"""Keeps the addresses of what is imported or shipped, and this team's pins and edits, while it is removed."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from django.apps import apps
from django.contrib.auth.models import User
from django.db.models import Max, Model
from django.dispatch import receiver

from portal.bundles.models import Address
from portal.core import sequences
from portal.core.upgrade import migrated
from portal.rejections.models import Rejection

_PEOPLE = {"pinned_by_id", "concluded_by_id"}


class Addresses:
    """The addresses that one collection's rows of one model have had.

    A key that is given twice stands for two things, which are told apart by their order.
    """

    def __init__(self, collection: str, model: type[Model]) -> None:
        self._model, self._seen = model, Counter[str]()
        self._scope = {"collection": collection, "model": model._meta.label}
        self.known = {each.key: each for each in Address.objects.filter(**self._scope)}

    def keep(self, rows: Iterable[tuple[str, Model]], *, with_edits: bool = True) -> None:
        """Remember each row under its key."""
        kept = [
            Address(**self._scope, key=self._unique(key), number=row.pk, edits=_edits(row) if with_edits else {})
            for key, row in rows
        ]
        Address.objects.bulk_create(
            kept, update_conflicts=True, unique_fields=[*self._scope, "key"], update_fields=["number", "edits"]
        )

    def forget(self, keys: Iterable[str]) -> None:
        Address.objects.filter(**self._scope, key__in=list(keys)).delete()

    def restored(self, key: str) -> dict[str, Any]:
        """Return the values that a new row takes over from the one that had this key, which are none if it is new."""
        if not (address := self.known.get(self._unique(key))):
            return {}
        values = {
            name: value
            for name, value in address.edits.items()
            if name not in _PEOPLE or value is None or User.objects.filter(pk=value).exists()
        }
        if values:
            values["edited"] = sorted(values)
        is_taken = self._model._default_manager.filter(pk=address.number).exists()
        return values if is_taken else values | {"id": address.number}

    def _unique(self, key: str) -> str:
        self._seen[key] += 1
        return key if self._seen[key] == 1 else f"{key} ({self._seen[key]})"


def _edits(row: Model) -> dict[str, Any]:
    if not isinstance(row, Rejection):
        return {}
    return {name: getattr(row, name) for name in row.edited}


@receiver(migrated)
def reserve(**kwargs: Any) -> None:
    """Keep new rows off the remembered ids. A restore or a migration sets a table's counter to its last row."""
    for label, highest in Address.objects.values_list("model").annotate(Max("number")).order_by("model"):
        sequences.skip_past(apps.get_model(label), highest)
