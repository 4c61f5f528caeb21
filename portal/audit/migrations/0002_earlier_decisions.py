"""Decisions from before the audit log, out of the reviews' timelines."""

from typing import Any

from django.db import migrations

_VERBS = {
    "accepted": "accepted",
    "rejected": "rejected",
    "withdrawn": "withdrew",
    "reopened": "reopened",
    "reverted": "reverted",
    "run_cancelled": "cancelled a run of",
}


def copy_decisions(apps: Any, schema_editor: Any) -> None:
    entries = apps.get_model("audit.Entry")
    events = apps.get_model("reviews.Event").objects.filter(kind__in=_VERBS).select_related("actor", "revision")
    entries.objects.bulk_create((entries(**_entry(event)) for event in events.order_by("created_at", "pk")), 500)


def _entry(event: Any) -> dict[str, Any]:
    number = f", revision {event.revision.number}" if event.revision else ""
    head = f", which made {event.data['head']}" if event.data.get("head") else ""
    return {
        "kind": "decision",
        "actor": event.actor.username if event.actor else "",
        "text": f"{_VERBS[event.kind]} review {event.review_id}{number}{head}",
        "detail": event.data.get("conclusion") or event.data.get("reason", ""),
        "path": f"/reviews/{event.review_id}/" + (f"{event.revision.number}/" if event.revision else ""),
        "created_at": event.created_at,
    }


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial"), ("reviews", "0005_templates_required")]

    operations = [migrations.RunPython(copy_decisions, migrations.RunPython.noop)]
