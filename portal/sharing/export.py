"""Writes a review as Markdown for a pull request."""

import html
import re
from collections.abc import Iterator

from django.http import HttpRequest

from kernels.manifest import Claim
from kernels.text import visible
from portal.core.links import absolute
from portal.jobs.queries import Progress, progress_of
from portal.jobs.rechecks import rechecks_of
from portal.reviews.models import Review, Revision
from portal.sharing import badges
from portal.sharing.reproduce import reproduction
from portal.sharing.status import status_of
from runner.results.ceiling import Interval
from runner.results.comparison import Comparison
from runner.results.evidence import CONTRIBUTION_COLUMNS

_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_WORD_JOINER = "\u2060"


def as_markdown(review: Review, request: HttpRequest) -> str:
    revision = review.revisions.order_by("number").last()
    progress = progress_of(revision) if revision else None
    page = absolute((revision or review).get_absolute_url(), request)
    status = escape(status_of(review, progress))
    operators = ", ".join(revision.manifest.operators) if revision else review.operator
    blocks = [f"### {escape(review.title)}", f"**{status[0].upper()}{status[1:]}** · {escape(operators)}"]
    if revision and progress:
        baseline = progress.head.name
        if revision.has_own_base:
            baseline = f"{revision.target_name}` at `{progress.head.target.commit[:12]}"
        blocks[-1] += f" on `{baseline}` · [review {review.pk}, revision {revision.number}]({page})"
        if (failed := progress.comparison.stopped_at) and not progress.is_stale:
            blocks.append(f"**Failed at {failed}.** {escape(progress.rungs[failed].headline)}")
        blocks += [
            _claim(revision.manifest.claim),
            *_evidence(progress),
            *_checks(revision, progress),
            *_judgement(revision),
            *reproduction(revision, progress, request),
        ]
    else:
        blocks[-1] += f" · [review {review.pk}]({page}), with no code yet"
        blocks.append(_claim(review.filed_claims.latest("pk").claim))
    if review.is_imported:
        written = " A language model wrote its checklists and conclusions." if review.is_model_written else ""
        blocks.insert(2, f"{escape(review.provenance)}. This portal did not measure it.{written}")
    return "\n\n".join([*blocks, badge_markdown(review, request)]) + "\n"


def badge_markdown(review: Review, request: HttpRequest) -> str:
    badge, page = absolute(badges.path_of(review), request), absolute(review.get_absolute_url(), request)
    return f"[![Headroom review {review.pk}]({badge})]({page})"


def escape(text: object) -> str:
    """Put a person's or a kernel's text on one line, with any markup, link, mention or control character disabled."""
    line = html.escape(_MARKUP.sub(r"\\\g<0>", visible(" ".join(str(text).split()))), quote=False)
    return re.sub(r"@|#(?=\d)|:(?=//)|\bwww(?=\.)", rf"\g<0>{_WORD_JOINER}", line, flags=re.IGNORECASE)


def _claim(claim: Claim) -> str:
    parts = ("hypothesis", "evidence", "risks", "falsifier")
    return "\n".join(f"- **{part.capitalize()}:** {escape(getattr(claim, part))}" for part in parts)


def _evidence(progress: Progress) -> Iterator[str]:
    if progress.unchecked:
        yield escape(progress.unchecked)
    yield _figures(progress.comparison)
    yield escape(progress.baseline)
    yield progress.comparison.explanation
    if progress.comparison.causes:
        yield "\n".join(
            f"- **{each.name.capitalize()}.** {escape(each.evidence)}" for each in progress.comparison.causes
        )
    rows = [
        (name, record.status, escape(record.headline))
        if (record := progress.rungs.get(name))
        else (name, "not run", "")
        for name in progress.ladder
    ]
    yield _table(("Check", "Status", "Summary"), *rows)
    if (deciding := progress.deciding) and deciding.failure:
        facts = {"Problem": deciding.failure.problem, **deciding.failure.facts}
        yield "\n".join(f"- **{label}:** {escape(fact)}" for label, fact in facts.items())
    if devices := sorted({record.environment.device for record in progress.rungs.values()}):
        yield f"Run on {escape(', '.join(devices))}, in {len(progress.attempts)} attempt(s)."


def _checks(revision: Revision, progress: Progress) -> Iterator[str]:
    checks = revision.checks
    if checked := rechecks_of(revision).range if revision.moves.exists() else progress.checked:
        yield f"Version {checks.version} of the checks reached {escape(checked)}. Larger calls stay with the engine."
    if checks.failure:
        yield f"**It failed a recheck after it was accepted.** {escape(checks.failure)}"


def _figures(comparison: Comparison) -> str:
    def measured(figure: Interval | None, form: str) -> str:
        if figure is None:
            return "not measured"
        shown = f"{form} ({form} to {form})".format(figure.value, figure.low, figure.high)
        return f"within noise: {shown}" if form.endswith("×") and figure.is_within_noise else shown

    source = ", read from a profile" * (comparison.share_method == "profile")
    rows = (
        (f"Share of the critical path{source}", comparison.claim.share, comparison.share, "{:.1%}"),
        (f"Local speedup{source}", comparison.claim.local_speedup, comparison.local_speedup, "{:.2f}×"),
        ("Ceiling", comparison.claimed_ceiling, comparison.measured_ceiling, "{:.3f}×"),
        ("End-to-end gain", None, comparison.gain, "{:.3f}×"),
    )
    cells = [(name, form.format(claimed) if claimed else "", measured(got, form)) for name, claimed, got, form in rows]
    figures = _table(("Figure", "Claimed", "Measured (99% interval)"), *cells)
    if not comparison.contributions:
        return figures
    parts = _table(CONTRIBUTION_COLUMNS, *(tuple(map(escape, each.cells)) for each in comparison.contributions))
    return f"{figures}\n\nEach kernel's time, as a share of the baseline's block:\n\n{parts}"


def _judgement(revision: Revision) -> Iterator[str]:
    for checklist in revision.checklists.select_related("reviewer", "template").order_by("pk"):
        yield f"Checklist of {escape(checklist.reviewer)}: {checklist.status}."
    if decision := revision.decision:
        reviewer, conclusion = escape(decision.reviewer), escape(decision.conclusion)
        yield f"**{decision.outcome.capitalize()}** by {reviewer}. {conclusion}".strip()
    if revert := revision.moves.filter(is_revert=True).select_related("by").first():
        yield f"**Reverted** by {escape(revert.by)}. {escape(revert.reason)}"


def _table(header: tuple[str, ...], *rows: tuple[str, ...]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))
