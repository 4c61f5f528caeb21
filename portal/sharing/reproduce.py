"""Writes the part of a review's Markdown that tells upstream how to check the verdict without Headroom."""

import re
from collections.abc import Iterator
from contextlib import suppress

from django.http import HttpRequest
from django.urls import reverse

from kernels import diffs, engine_flags
from kernels.patches import PatchManifest
from kernels.targets import VLLM
from portal.core.links import absolute
from portal.jobs.queries import Progress
from portal.people.reading import is_private
from portal.reviews.models import Revision
from portal.sharing.wheel import candidate_of, has_wheel
from runner.engine.vllm.recipe import Diffs, Download, Recipe, Wheels
from runner.export.wheel import NoPackage, package_of
from runner.ladder.rungs import LADDER
from runner.results.evidence import Engine


def reproduction(revision: Revision, progress: Progress, request: HttpRequest) -> Iterator[str]:
    """Yield blocks of Markdown. There are none for what no engine can serve, or for a kernel that is wrong."""
    target, manifest = progress.head.target, revision.manifest
    is_patch = isinstance(manifest, PatchManifest)
    is_wrong = progress.comparison.stopped_at in LADDER.checks
    if manifest.reference or not (is_patch or (target.has_engine and not is_wrong)):
        return
    if target.engine_name != VLLM:
        yield "`vllm bench serve` cannot repeat this, since its target is not served by vLLM."
        return
    with suppress(NoPackage, engine_flags.FlagError):  # An imported target may hold what this release refuses.
        engine_flags.check(target.engine_flags)
        engine = next((each.engine for each in reversed(progress.rungs.values()) if each.engine), None)
        sides = _diffs(revision, progress, request) if is_patch else _wheels(revision, progress, request, engine)
        yield from _blocks(Recipe(target, sides, engine.missing if engine else ()), progress, request)


def _blocks(recipe: Recipe, progress: Progress, request: HttpRequest) -> Iterator[str]:
    target = recipe.target
    yield "#### Check it without Headroom"
    notes = ["In an empty folder, install both sides."]
    if isinstance(recipe.sides, Wheels) and not has_wheel(progress):
        notes.append("The candidate's wheel can be downloaded once the checks have passed.")
    if is_private(request):
        notes.append("The portal's addresses need an account: download them in a browser.")
    yield " ".join(notes)
    yield _code(recipe.install())
    if commands := recipe.model():
        dummy = " vLLM's dummy weights may route experts more unevenly than Headroom's." * bool(target.model.experts)
        yield f"Write the model{target.part_label}, with random weights.{dummy * recipe.has_dummy_weights}"
        yield _code(commands)
    weights = " Headroom served random weights of the same shapes." * (
        recipe.serves_checkpoint and not target.model.weights
    )
    yield (
        "**Speed.** The gain is the candidate's output token throughput over the baseline's. It must exceed "
        f"{progress.required_gain:.3f}×. One run of each side is noisy, so repeat the loop.{weights}"
    )
    yield _code(recipe.speed())
    yield "For the other conditions, put these in place of the options for the data set, concurrency and prompts:"
    yield "\n".join(f"- {label}: `{options}`" for label, options in recipe.other_loads().items())
    whose = "" if recipe.checkpoint else " Set `MODEL` to a trained model of the target's architecture."
    whole = " It needs the whole model, which may take more GPUs." * bool(target.part_label)
    yield (
        "**Accuracy.** Headroom compared log-probabilities with a reference, and did not run GSM8K. "
        f"The two scores should agree within their standard errors.{whose}{whole}"
    )
    yield _code(recipe.accuracy())


def _wheels(revision: Revision, progress: Progress, request: HttpRequest, engine: Engine | None) -> Wheels:
    head, baseline = progress.timed_on, ""
    if head.seated:
        stem = package_of(head.content).filename.removesuffix(".whl")
        baseline = absolute(reverse("head-wheel", args=[head.target.name, head.number, stem]), request)
    stem = package_of(candidate_of(revision, progress)).filename.removesuffix(".whl")
    candidate = absolute(reverse("revision-wheel", args=[revision.review_id, revision.number, stem]), request)
    return Wheels(baseline, candidate, engine.version if engine else "")


def _diffs(revision: Revision, progress: Progress, request: HttpRequest) -> Diffs:
    def download(each: Revision) -> Download:
        manifest = each.manifest
        assert isinstance(manifest, PatchManifest)
        address = absolute(reverse("patch-diff", args=[each.review_id, each.number]), request)
        return Download(address, [change.path for change in diffs.changes(diff_of(each))], manifest.patch.library)

    return Diffs([download(move.revision) for move in progress.timed_on.seated], download(revision))


def diff_of(revision: Revision) -> str:
    """Return a patch's diff, or "" for a kernel."""
    manifest = revision.manifest
    return revision.submission.files[manifest.patch.diff] if isinstance(manifest, PatchManifest) else ""


def _code(commands: str) -> str:
    """Fence commands, which may quote a user's backticks."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", commands)))
    return f"{fence}sh\n{commands}\n{fence}"
