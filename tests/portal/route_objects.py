"""One of everything that a route can name, all the author's, with markup wherever a person or a kernel can write."""

import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from django.contrib.auth.models import Group
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from kernels.targets import TARGETS
from knowledge import catalog
from portal import workflow
from portal.attachments import services as attachments
from portal.bundles import services as imports
from portal.bundles.exporting import bundle_of
from portal.jobs.models import Attempt
from portal.notifications import webhooks
from portal.notifications.models import Email, Webhook
from portal.people import invitations, tokens
from portal.people.models import Invitation
from portal.people.roles import Role
from portal.profiles import services as profiles
from portal.rejections import services as rejections
from portal.reviews.checklists.template import template_for
from portal.reviews.heads import current_head
from portal.targets.forms import fields_of
from portal.workflow import jobs, retirement, targets
from tests import evidence, traces
from tests.kernels import example
from tests.patches import diff_of, patch
from tests.people import PASSWORD, person
from tests.portal.reviewing import changed, claim
from tests.runners import new_claim

MARKUP = "hostile <i id=x>'><svg onload=x>"
_RESULT = (Path(__file__).parents[1] / "results" / "vllm.json").read_text()
_ROLES = {"reader": Role.READER, "submitter": Role.SUBMITTER, "author": Role.SUBMITTER, "reviewer": Role.REVIEWER}


class World:
    def __init__(self):
        self.people = {name: person(name, role) for name, role in (_ROLES | {"admin": Role.ADMIN}).items()}
        self.runners = {name: jobs.register(f"{name} {MARKUP}") for name in ("holder", "another_runner")}
        self.revisions, self.attempts = {}, {}
        self._review()
        Attempt.objects.update(lease_until=timezone.now() + timedelta(days=1))
        self.values = self._bodies() | self._things()

    def address(self, pattern, about):
        """Each argument is named by the word before it."""
        revision = self.revisions.get(about, self.revisions["eligible"])
        values = self.values | {"reviews": revision.review_id, "attempts": self.attempts.get(about, self.attempts[""])}
        values |= {"*": revision.number, "revisions": revision.number}
        if about == "draft":
            values["reviews"] = self.draft.pk
        if about in ("made", "archived"):
            values["targets"] = about
        words = pattern.split("/")
        filled = (
            word.replace("*", str(values.get(before, 1))) for before, word in zip(["", *words], words, strict=False)
        )
        return "/".join(filled)

    def fill(self, body):
        if isinstance(body, dict):
            return {key: self.fill(value) for key, value in body.items()}
        value = self.values[body[1:]] if isinstance(body, str) and body.startswith("$") else body
        return value() if callable(value) else value

    def _claim(self, hardware="cpu"):
        return claim(self.runners["holder"][0], hardware)

    def _run_ladder(self, attempt, stops_at=None):
        job = attempt.job
        about = {"submission": job.revision.submission_id, "target": job.target_name, "head": job.head}
        records = evidence.ladder_records(stops_at, hardware=job.hardware, **about)
        return [each.model_copy(update={"summary": MARKUP, "files": {"kernel.ptx": MARKUP}}) for each in records]

    def _run(self, stops_at=None, hardware="cpu"):
        for record in self._run_ladder(attempt := self._claim(hardware), stops_at):
            jobs.record(attempt, record)

    def _review(self):
        author, reviewer, admin = (self.people[name] for name in ("author", "reviewer", "admin"))

        def approve(revision, *by):
            for each in by:
                answers = dict.fromkeys(template_for(revision).points, "yes")
                workflow.save_checklist(revision, each, answers, dict.fromkeys(answers, MARKUP))

        seated = workflow.submit(example("silu_mul/c"), author)
        self._run()
        approve(seated, admin)
        workflow.accept(seated, admin, MARKUP)
        jobs.record_survey(self._claim(), evidence.survey(current_head(TARGETS["tiny-cpu"]).name))

        kernel = example(
            "rms_norm/c", ("RMSNorm in C", MARKUP), ("On short rows", MARKUP), ("import torch", f"# {MARKUP}")
        )
        eligible = workflow.submit(kernel, author)
        self._run()
        approve(eligible, reviewer, admin)
        self.thread = workflow.comment(
            eligible.review, reviewer, MARKUP, path="kernel.py", line=1, needs_resolving=False
        )

        first = workflow.submit(changed("# first"), author)
        self._run("numerics")
        approve(first, reviewer, admin)
        revised = workflow.revise(first.review, changed(f"# {MARKUP}"), author)
        self._run()

        closed = workflow.submit(example("rms_norm/triton"), author)
        self._run("microbenchmark", "h100")
        workflow.reject(closed, reviewer, MARKUP, retry_when=MARKUP)
        held = workflow.submit(example("rms_norm/triton"), author)
        jobs.cancel_queued(held.jobs.filter(hardware="cpu"))

        running = workflow.submit(changed("# running"), author)
        self.running = self._claim()
        targets.survey(current_head(TARGETS["qwen3-8b-h100"]), author)
        survey = claim(self.runners["another_runner"][0], "h100")
        Attempt.objects.update(runner=self.runners["holder"][0])  # A second claim of its own would end its first.
        self.attempts = {"": self.running.pk, "surveying": survey.pk}
        self.survey = evidence.survey(survey.job.head, hardware="h100")
        workflow.submit(changed("# queued"), author)
        self.draft = workflow.file_claim(author, title=MARKUP, operator="rms_norm", claim=kernel.manifest.claim)
        self.revisions = {"eligible": eligible, "revised": revised, "closed": closed, "held": held, "running": running}

    def _bodies(self):
        kernel = changed("# new")
        panes = {"form-TOTAL_FORMS": len(kernel.files), "form-INITIAL_FORMS": 0}
        for at, (name, text) in enumerate(kernel.files.items()):
            panes |= {f"form-{at}-name": name, f"form-{at}-text": text}
        claim = kernel.manifest.claim.model_dump(mode="json", exclude_none=True)
        trace = traces.trace(traces.kernel(MARKUP, 0, 10), traces.kernel("rms_norm", 90, 10)).encode()
        elsewhere = {"title": MARKUP, "link": "https://example.org/1", "operator": "rope", "cause": "slower"}
        return {
            "files": dict(kernel.files),
            "panes": panes,
            "claim": claim,
            "claim_form": claim | {"title": "Reworded", "operator": "rms_norm"},
            "patch_files": dict(patch(diff_of(("a.py", "", "new\n")), "abcdef1").files),
            "patch_form": claim | {"title": "A", "operator": "rms_norm", "kernels": "norm", "target": "tiny-vllm-cpu"},
            "target_form": {key: value or "" for key, value in fields_of(TARGETS["tiny-cpu"]).items()}
            | {"name": "another"},
            "elsewhere": elsewhere | dict.fromkeys(["conclusion", "hardware", "model"], MARKUP),
            "trace": lambda: SimpleUploadedFile(f"{MARKUP}.json", trace),
            "password": PASSWORD,
            "attachment": {"side": "after", "name": MARKUP, "text": _RESULT},
            "bundle": bundle_of([self.revisions["closed"].review_id]).model_dump(mode="json"),
            "evidence": self._run_ladder(self.running)[0].model_dump(mode="json"),
            "job_claim": new_claim().model_dump(mode="json"),
            "survey": self.survey.model_dump(mode="json"),
        }

    def _things(self):
        author, admin, spare, bodies = self.people["author"], self.people["admin"], person("spare"), self._bodies()
        delivery = webhooks.ping(Webhook.objects.create(url="https://example.org/hook"))
        Email.objects.create(to=spare.email, subject=MARKUP, result=MARKUP)
        eligible = self.revisions["eligible"]
        for name in ("made", "archived"):
            targets.make(replace(TARGETS["qwen3-8b-h100x4"], name=name), author)  # No survey is queued for it.
        retirement.archive("archived", author)
        profile = profiles.upload(bodies["trace"](), author, target="tiny-cpu")
        profiles.assign(profile, [0], "rope", author)
        return {
            "attachments": attachments.attach(eligible, author, **bodies["attachment"] | {"side": "before"}).pk,
            "imports": imports.add(bundle_of([eligible.review_id]), name="elsewhere")[0].name,
            "comments": workflow.reply(self.thread, author, MARKUP).pk,
            "threads": self.thread.pk,
            "build": "kernel.ptx",
            "patches": workflow.keep_patch(patch(diff_of((MARKUP, "", f"{MARKUP}\n")), "abcdef1"), author).pk,
            "rejections": rejections.record_from_elsewhere(
                author, **bodies["elsewhere"] | {"link": "https://example.org/2"}
            ).pk,
            "profiles": profile.pk,
            "tokens": tokens.create(author, MARKUP)[0].pk,
            "notifications": author.notifications.first().pk,
            "join": re.search("join/(.*)/", invitations.invite(admin, Role.READER))[1],
            "invitations": Invitation.objects.get().pk,
            "webhooks": delivery.webhook_id,
            "deliveries": delivery.pk,
            "people": spare.pk,
            "user": spare.pk,
            "reviewers": spare.username,
            "group": Group.objects.create(name=MARKUP).pk,
            "admin": "auth",
            "targets": "tiny-cpu",
            "operators": "rms_norm",
            "hardware": next(iter(catalog.HARDWARE)),
            "models": next(iter(catalog.MODELS)),
            "knowledge": "ceiling",
            "figures": Path(next(iter(catalog.current().figures))).stem,
        }
