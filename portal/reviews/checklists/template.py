"""Composes the checklist for one operator on one kind of hardware, from `points.yaml` and the operator's spec."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from kernels import operators
from kernels.spec import ChecklistPoint
from kernels.targets import Hardware
from knowledge import catalog
from portal.reviews.models import ChecklistTemplate, Revision
from portal.reviews.questions import Point, Question


def template_for(revision: Revision) -> ChecklistTemplate:
    """Return the revision's checklist in today's wording, unsaved. It is stored when somebody first answers it."""
    first, *others = revision.manifest.operators
    return compose(first, revision.target.hardware, is_supplied=bool(revision.manifest.reference), others=others)


def compose(
    operator: str, hardware: Hardware, *, is_supplied: bool = False, others: Sequence[str] = ()
) -> ChecklistTemplate:
    """Compose a checklist. `others` are the further operators of a change, whose own points it gets too."""
    source = _source()
    links = [link for name in (operator, *others) for link in operators.fusions().get(name, (name,))]
    own = {} if is_supplied or not operators.is_known(operator) else _own_points(links)
    scopes = {"supplied": operator} if is_supplied else {}
    scopes |= dict.fromkeys([hardware.kind, "gpu" if hardware.is_gpu else "cpu"], hardware.kind)
    questions = []
    for question in source["questions"]:
        entries = []
        for entry in _entries(question, own):
            scope = next((scopes[name] for name in entry.get("only", ()) if name in scopes), entry.get("scope", ""))
            if not entry.pop("only", None) or scope:
                article = _article(entry["article"], scope if others and scope in links else links[0])
                entries.append(Point(**entry | {"scope": scope, "article": article}))
        questions.append(Question(**question | {"points": entries}).model_dump(mode="json"))
    digest = hashlib.sha256(json.dumps([source["version"], questions]).encode()).hexdigest()
    return ChecklistTemplate(digest=digest, version=source["version"], data=questions)


def article_links(articles: Mapping[str, catalog.Article]) -> list[str]:
    """Return every `slug#section` that a checklist can link to."""
    own = {name: _own_points([name]) for name in operators.names()}
    own["supplied"] = {}
    return sorted(
        {
            _article(entry["article"], operator, articles)
            for operator, points in own.items()
            for question in _source()["questions"]
            for entry in _entries(question, points)
        }
    )


def _own_points(names: Sequence[str]) -> dict[ChecklistPoint, str]:
    """Return the points that these operators' specs add, each with the operator that adds it."""
    return {point: name for name in names for point in operators.spec(name).checklist}


def _entries(question: Mapping[str, Any], own: Mapping[ChecklistPoint, str]) -> Iterator[dict[str, Any]]:
    """Yield a question's points, with the operator's own where `points.yaml` leaves a place for them."""
    for entry in question["points"]:
        if entry != "operator":
            yield dict(entry)
            continue
        for point, operator in own.items():
            fields = asdict(point)
            if fields.pop("question") == question["key"]:
                yield fields | {"scope": operator}


def _article(link: str, operator: str, articles: Mapping[str, catalog.Article] | None = None) -> str:
    """Resolve a point's link. A bare #section is in the operator's own article, if it has one."""
    if not link.startswith("#"):
        return link
    own = catalog.about(operator, articles)[0]
    return f"{own.slug}{link}" if own.operators else "ceiling#reading-a-review"


@cache
def _source() -> Any:
    return yaml.safe_load(Path(__file__).with_name("points.yaml").read_text(encoding="utf-8"))
