"""Writes a bundle into the database. Every id is chosen here, so nothing in a bundle can name an existing row."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.db.models import Model
from django.utils.dateformat import format as format_date
from pydantic import ValidationError

from kernels import operators, submission
from kernels.manifest import build_claim
from kernels.targets import ELEMENT_BYTES, KIND_PATTERN, dump_target, load_target
from portal.attachments.models import Attachment
from portal.bundles import format, keys
from portal.bundles.addresses import Addresses
from portal.bundles.files import BundleError, first_problem
from portal.jobs.models import Attempt, Evidence, Job, Runner, Survey
from portal.rejections import holds
from portal.rejections import services as rejections
from portal.rejections.models import Rejection
from portal.reviews.code_digest import code_digest
from portal.reviews.models import (
    Checklist,
    ChecklistTemplate,
    Comment,
    Decision,
    Event,
    FiledClaim,
    Move,
    Origin,
    Review,
    Revision,
    Submission,
)
from portal.targets import names
from portal.targets.models import MadeTarget
from portal.workflow import jobs
from portal.workflow.lifecycle import checked_url
from runner.results import breakdown, evidence
from runner.system.records import printable

Row = TypeVar("Row", bound=Model)
Key = TypeVar("Key")
Value = TypeVar("Value")

_MAX_TARGET = 64
_DATES = ("created_at", "updated_at", "started_at", "received_at")


@contextmanager
def refusing_faults_in(what: str) -> Iterator[None]:
    """Turn any exception into a BundleError: code that expects the portal's own values may break on a bundle's."""
    try:
        yield
    except Exception as error:
        problem = (
            first_problem(error) if isinstance(error, ValidationError) else str(error)[:300] or type(error).__name__
        )
        raise BundleError(f"Nothing was imported. In {what}: {printable(problem)}") from error


def runner_key(origin: Origin) -> str:
    """Return the prefix of the token hashes of an import's runners. No real token hashes to one of those."""
    return f"{names.MARK}{origin.name}{names.MARK}"


class Writer:
    """Writes one bundle.

    Call `write` once, in a transaction. No event's signal is sent, so nothing is mailed or run.
    """

    def __init__(self, bundle: format.Bundle, origin: Origin) -> None:
        self.bundle, self.origin = bundle, origin
        self.targets = {target.name: target for target in bundle.targets}
        self.people: dict[str, User] = {}
        self.runners: dict[str, Runner] = {}
        self.revisions: dict[tuple[int, int], Revision] = {}
        self.addresses = {model: Addresses(origin.name, model) for model in (Review, Comment, Rejection)}

    def write(self) -> None:
        for target in self.bundle.targets:
            with refusing_faults_in(f"target {target.name}"):
                self._target(target)
        with refusing_faults_in("the list of reviews"):
            _check(len({each.id for each in self.bundle.reviews}) == len(self.bundle.reviews), "A number is repeated.")
        for review in self.bundle.reviews:
            with refusing_faults_in(f"review {review.id}"):
                self._review(review)
        for target in self.bundle.targets:
            with refusing_faults_in(f"the heads of {target.name}"):
                self._moves(target)
                self._surveys(target)
        for review in self.bundle.reviews:  # A verdict depends on the heads, which depend on all the reviews.
            with refusing_faults_in(f"the evidence of review {review.id}"):
                for number, revision in enumerate(review.revisions, 1):
                    self._derive(Revision.objects.get(pk=self.revisions[review.id, number].pk), revision.rejection)

    def _local_name(self, target: str) -> str:
        _check(target in self.targets, f"The bundle lacks the target {target}.")
        return names.qualified(target, self.origin.name)

    def _optional_user(self, name: str | None) -> User | None:
        return None if name is None else self._user(name)

    def _user(self, name: str) -> User:
        """Return the inactive user for a name in the bundle. The brackets keep it apart from any real username."""
        if name not in self.people:
            label = f"{self.origin}, model-written" if self.bundle.is_model_written else self.origin.name
            self.people[name] = User.objects.create(
                username=_suffixed(name, f" ({label})", 150), password=make_password(None), is_active=False
            )
            self.origin.people.add(self.people[name])
        return self.people[name]

    def _runner(self, name: str) -> Runner:
        if name not in self.runners:
            self.runners[name] = Runner.with_imported.create(
                name=_suffixed(name, f" ({self.origin})", 100),
                token_hash=runner_key(self.origin) + secrets.token_hex(8),
            )
        return self.runners[name]

    def _target(self, part: format.Target) -> None:
        target, name = load_target(part.definition), self._local_name(part.name)
        _check(target.name == part.name, "Its definition is of another target.")
        _check(target.dtype in ELEMENT_BYTES, "This Headroom does not know its dtype.")
        _check(len(name) <= _MAX_TARGET, f"{name} is over {_MAX_TARGET} characters. Import under a shorter name.")
        data = dump_target(replace(target, name=name))
        MadeTarget.objects.create(name=name, data=data, author=self._user("Headroom"))

    def _review(self, part: format.Review) -> None:
        _check(bool(part.revisions or part.filed_claims), "It has neither a claim nor code.")
        states = ("open", "accepted", "rejected", "withdrawn") if part.revisions else ("draft", "withdrawn")
        _check(part.state in states, f"It cannot be {part.state} with {len(part.revisions)} revisions.")
        _check(bool(part.revisions) or operators.is_known(part.operator), "Its operator is unknown.")
        review = _save(
            Review,
            part,
            "operator state",
            title=_labelled(part.title),
            author=self._optional_user(part.author),
            pull_request=checked_url(part.pull_request),
            origin=self.origin,
            provenance=self._provenance(part),
            is_model_written=self.bundle.is_model_written,
            **self.addresses[Review].restored(keys.of_review(part)),
        )
        review.reviewers.set(map(self._user, part.reviewers))
        for filed in part.filed_claims:
            self._local_name(build_claim(filed.data).target)
            _save(FiledClaim, filed, "data", review=review)
        revisions: dict[int | None, Revision | None] = {None: None}
        for number, revision in enumerate(part.revisions, 1):
            revisions[number] = self.revisions[part.id, number] = self._revision(revision, review, number)
        self._discussion(part, review, revisions)

    def _provenance(self, part: format.Review) -> str:
        runs = [attempt for revision in part.revisions for job in revision.jobs for attempt in job.attempts]
        results = sorted((result for run in runs for result in run.results), key=lambda result: result.received_at)
        # A CPU may have had a first look at a GPU's kernel.
        places = [evidence.Environment.model_validate(result.data.get("environment")) for result in results]
        places = [place for place in places if place.hardware != "cpu"] or places
        devices = ", ".join(dict.fromkeys(place.device for place in places))[:200] or "never run"
        day = format_date(results[-1].received_at if results else part.created_at, "j M Y")
        return f"{'Sample' if self.origin.is_sample else f'Imported from {self.origin}'} · {devices} · {day}"

    def _revision(self, part: format.Revision, review: Review, number: int) -> Revision:
        content = submission.from_texts(part.files.items())
        manifest = content.manifest
        _check(manifest.operator == review.operator, f"Revision {number} is about another operator.")
        stored, _ = Submission.objects.get_or_create(
            digest=content.digest, defaults={"files": dict(content.files), "code_digest": code_digest(content.files)}
        )
        revision = _save(
            Revision,
            part,
            review=review,
            number=number,
            submission=stored,
            author=self._optional_user(part.author),
            title=manifest.title,
            target_name=self._local_name(manifest.claim.target),
            hypothesis=manifest.claim.hypothesis,
        )
        target = self.targets[manifest.claim.target]
        for attempt, result in self._results(part.jobs, target, revision):
            record = evidence.Evidence.model_validate(result.data)
            is_its_own = (record.submission, record.target) == (content.digest, target.name)
            _check(is_its_own, f"The evidence of revision {number} is about other files or another target.")
            _check(_has_head(target, record.head), f"The bundle lacks the head that revision {number} was run on.")
            _save(Evidence, result, "data", attempt=attempt, rung=record.rung)
        for attached in part.attachments:
            data = [result.model_dump() for result in attached.results]
            _save(
                Attachment,
                attached,
                "side name",
                revision=revision,
                author=self._optional_user(attached.author),
                data=data,
            )
        for checklist in part.checklists:
            reviewer, template = self._optional_user(checklist.reviewer), self._template(checklist)
            _check({*checklist.answers, *checklist.notes} <= set(template.points), "An answer is to no point.")
            _save(Checklist, checklist, "answers notes", revision=revision, reviewer=reviewer, template=template)
        for decision in part.decisions:
            reviewer = self._optional_user(decision.reviewer)
            saved = _save(Decision, decision, "outcome conclusion", revision=revision, reviewer=reviewer)
            if decision.is_in_force:
                Revision.objects.filter(pk=revision.pk).update(decision=saved)
        return revision

    def _results(
        self, parts: list[format.Job], target: format.Target, revision: Revision | None
    ) -> list[tuple[Attempt, format.Result]]:
        """Save jobs and attempts, and return their results in the order of arrival, on which verdicts depend."""
        attempts = []
        for part in parts:
            _check(part.head <= len(target.moves), f"The bundle lacks head {part.head} of {target.name}.")
            _check(bool(re.fullmatch(KIND_PATTERN, part.hardware)), "A job names no kind of hardware.")
            head = f"{self._local_name(target.name)}@{part.head}"
            job = _save(Job, part, "first_rung last_rung hardware state is_recheck", revision=revision, head=head)
            attempts += [(attempt, job) for attempt in part.attempts]
        results = []
        for each, job in sorted(attempts, key=lambda pair: pair[0].started_at):
            runner = self._runner(each.runner)
            attempt = _save(Attempt, each, "state doing", job=job, runner=runner, lease_until=each.started_at)
            results += [(attempt, result) for result in each.results]
        return sorted(results, key=lambda pair: pair[1].received_at)

    def _template(self, part: format.Checklist) -> ChecklistTemplate:
        data = [question.model_dump(mode="json") for question in part.questions]
        digest = hashlib.sha256(json.dumps([runner_key(self.origin), part.version, data]).encode()).hexdigest()
        defaults = {"version": part.version, "data": data}
        return ChecklistTemplate.objects.get_or_create(digest=digest, defaults=defaults)[0]

    def _discussion(self, part: format.Review, review: Review, revisions: dict[int | None, Revision | None]) -> None:
        comments: dict[object, Comment] = {}
        for comment in part.comments:
            _check(not (comment.deleted_at and comment.body), f"Comment {comment.id} is deleted, but has a body.")
            first = None if comment.thread is None else _find(comments, comment.thread, "comment")
            comments[comment.id] = _save(
                Comment,
                comment,
                "body path line head quote needs_resolving edited_at deleted_at",
                review=review,
                revision=_find(revisions, comment.revision, "revision"),
                thread=first and (first.thread or first),
                author=self._optional_user(comment.author),
                resolved_by=self._optional_user(comment.resolved_by),
                **self.addresses[Comment].restored(keys.of_comment(review.pk, comment)),
            )
        for event in part.events:
            data = dict(event.data)
            if "comment" in data:
                data["comment"] = _find(comments, data["comment"], "comment").pk
            revision, actor = _find(revisions, event.revision, "revision"), self._optional_user(event.actor)
            _save(Event, event, "kind", review=review, revision=revision, actor=actor, data=data)

    def _moves(self, part: format.Target) -> None:
        name, accepted = self._local_name(part.name), set()
        for number, move in enumerate(part.moves, 1):
            revision = _find(self.revisions, (move.review, move.revision), "review and revision")
            _check(revision.target_name == name, f"The kernel of head {number} is for another target.")
            _check(move.is_revert == (revision in accepted), f"Head {number} does not follow from those before it.")
            accepted.add(revision)
            by = self._optional_user(move.by)
            _save(Move, move, "is_revert reason measured", target_name=name, number=number, revision=revision, by=by)

    def _surveys(self, part: format.Target) -> None:
        for attempt, result in self._results(part.surveys, part, None):
            head = f"{part.name}@{attempt.job.head.rpartition('@')[2]}"
            _check(breakdown.Survey.model_validate(result.data).head == head, "A survey is of another head.")
            _save(Survey, result, "data", attempt=attempt)

    def _derive(self, revision: Revision, part: format.Rejection | None) -> None:
        jobs.summarise(revision)
        holds.fingerprint_of(revision)
        target = revision.target
        rejection = part and Rejection(
            **part.model_dump(exclude={"concluded_by", "pinned_by"}),
            concluded_by=self._optional_user(part.concluded_by),
            pinned_by=self._optional_user(part.pinned_by),
            revision=revision,
            operator=revision.review.operator,
            also=revision.manifest.operators[1:],
            hypothesis=revision.hypothesis,
            hardware=target.hardware.kind,
            model=target.model.label[:200],
            dtype=revision.manifest.dtype_on(target),
        )
        if not rejection and (rejection := rejections.draft(revision)):
            rejection.delete()  # It is saved again below, under the id that it had before.
        if rejection:
            kept = self.addresses[Rejection].restored(keys.of_rejection(revision))
            if rejection.is_draft or not rejection.stands:  # It can no longer be a lesson.
                kept = {"id": kept.get("id")}
            for name, value in (kept | {"title": _labelled(revision.title)}).items():
                setattr(rejection, name, value)
            rejection.save()


def _save(model: type[Row], part: format.Part, copied: str = "", **given: Any) -> Row:
    """Save a row with the part's `copied` fields and with its dates, which `save` would replace with the present."""
    dates: dict[str, datetime] = {name: getattr(part, name) for name in _DATES if hasattr(part, name)}
    row = model(**{name: getattr(part, name) for name in copied.split()}, **given)
    row.save()
    model._default_manager.filter(pk=row.pk).update(**dates)
    return row


def _labelled(title: str) -> str:
    """Mark a title as imported, since search, lessons, the API and spreadsheets all show it."""
    return _suffixed(title, " [imported]", 200)


def _suffixed(text: str, suffix: str, limit: int) -> str:
    return text[: limit - len(suffix)] + suffix


def _has_head(target: format.Target, head: str) -> bool:
    return head in (f"{target.name}@{number}" for number in range(len(target.moves) + 1))


def _find(found: Mapping[Key, Value], key: Key, what: str) -> Value:
    _check(key in found, f"The bundle lacks {what} {key}.")
    return found[key]


def _check(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
