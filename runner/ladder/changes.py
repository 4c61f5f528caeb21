"""Checks a change, by putting each of its kernels through the same rung and joining what they show."""

from collections.abc import Callable, Mapping

from kernels.checked import CheckedRange
from runner.ladder.context import LadderRun
from runner.results.evidence import MAX_FILE_CHARACTERS, Outcome, Status, Table


def check_each(run: LadderRun, check: Callable[[LadderRun], Outcome]) -> Outcome:
    """Return the change's outcome. The first kernel that stops the run decides, and the rest are not tried."""
    outcomes: dict[str, Outcome] = {}
    for part in run.parts():
        outcomes[part.manifest.operator] = outcome = check(part)
        if outcome.stops_the_run:
            break
    return joined(outcomes)


def joined(outcomes: Mapping[str, Outcome]) -> Outcome:
    """Join the outcomes of kernels, by operator. It passes only if they all do."""
    if not (unpassed := [name for name, each in outcomes.items() if each.status is not Status.PASS]):
        deciding = Outcome(status=Status.PASS, summary=f"Each of the {len(outcomes)} kernels passes.")
    else:
        name = next((each for each in unpassed if outcomes[each].stops_the_run), unpassed[0])
        deciding = outcomes[name].model_copy(update={"summary": f"{name}: {outcomes[name].summary}"})
    rows = [[name, each.status.value, each.summary] for name, each in outcomes.items()]
    tables = [Table(title="The kernels", columns=["Operator", "Status", "Found"], rows=rows)]
    for name, each in outcomes.items():
        tables += [table.model_copy(update={"title": f"{name}: {table.title}"}) for table in each.tables]
    ranges = {name: each.checked for name, each in outcomes.items() if each.checked}
    return deciding.model_copy(
        update={
            "tables": tables,
            "files": _files(outcomes),
            "unjudged": [f"{name}: {what}" for name, each in outcomes.items() for what in each.unjudged],
            "compared": min(each.compared for each in outcomes.values()),
            "cases": [digest for each in outcomes.values() for digest in each.cases],
            "checked": CheckedRange(parts=ranges) if ranges else None,
        }
    )


def _files(outcomes: Mapping[str, Outcome]) -> dict[str, str]:
    """Keep the compilers' output, of which each kernel gets an equal share of what one record may hold."""
    kept = {}
    for number, outcome in enumerate(outcomes.values(), 1):
        left = MAX_FILE_CHARACTERS // len(outcomes)
        for name, text in outcome.files.items():
            if len(text) <= left:
                kept[f"{number}.{name}"], left = text, left - len(text)
    return kept
