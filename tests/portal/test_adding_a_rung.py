"""A rung is one module, and adding one changes no stored verdict."""

import importlib
import subprocess
import sys

import pytest
from django.core.management import call_command
from pydantic import ValidationError

from kernels.targets import TARGETS
from portal.jobs.models import Evidence
from portal.jobs.queries import progress_of
from portal.operators import best
from portal.rejections.models import Cause
from portal.workflow import jobs, runs
from runner.ladder import rungs
from runner.ladder.run import run_ladder
from runner.results.evidence import Status
from runner.results.ladder import FIRST_LADDER, Ladder
from runner.results.verdict import Verdict, counted_records, verdict
from tests.evidence import ladder_records, record
from tests.portal.reviewing import claim

TINY = TARGETS["tiny-cpu"]
LICENCE = """
from runner.ladder.rung import RungSpec
from runner.system.errors import Failure, Rejection


def evaluate(run):
    raise Rejection(Failure(problem=f"None of its {len(run.submission.files)} files is a licence."))


RUNG = RungSpec(position=150, description="It has a licence.", evaluate=evaluate, cause="upkeep")
"""


@pytest.fixture
def add_the_rung(tmp_path, monkeypatch):
    """Add the module, and give every importer the names that it would have after a restart."""

    def add():
        (tmp_path / "licence.py").write_text(LICENCE)
        monkeypatch.setattr(rungs, "__path__", [*rungs.__path__, str(tmp_path)])
        restarted = {"__name__": rungs.__name__, "__path__": rungs.__path__}
        exec(importlib.util.find_spec(rungs.__name__).loader.get_code(rungs.__name__), restarted)
        del sys.modules[f"{rungs.__name__}.licence"]
        ours = [module for name, module in sys.modules.items() if name.startswith(("portal.", "runner.", "tests."))]
        for name, before in {name: getattr(rungs, name) for name in restarted if name.isupper()}.items():
            for module in ours:
                if vars(module).get(name) is before:
                    monkeypatch.setattr(module, name, restarted[name])

    return add


def listed(client, revision):
    result = client.get(f"/api/v1/reviews/{revision.review_id}/revisions/{revision.number}").json()
    return result["verdict"], [each["name"] for each in result["rungs"]]


def test_a_new_module_is_run_listed_and_gives_its_cause(add_the_rung, revision, runner, client):
    add_the_rung()
    attempt = claim(runner, "cpu", ladder=rungs.LADDER)
    for evidence in run_ladder(revision.submission.content, TINY):
        jobs.record(attempt, evidence)
    revision.refresh_from_db()
    assert listed(client, revision) == ("rejected", ["manifest", "licence", *FIRST_LADDER.rungs[1:]])
    assert (revision.failed_rung, revision.rejection.cause) == ("licence", Cause.UPKEEP)
    page = client.get(revision.get_absolute_url(), follow=True).text
    assert "It has a licence." in page
    assert "files is a licence." in page
    call_command("makemigrations", "rejections", check_changes=True, dry_run=True, verbosity=0)


@pytest.mark.parametrize("names_its_ladder", [True, False], ids=["today's evidence", "the first release's"])
def test_an_earlier_eligible_stays_eligible(add_the_rung, revision, run, client, user, names_its_ladder):
    run()
    for row in () if names_its_ladder else Evidence.objects.all():
        del row.data["ladder"]
        row.save()
    add_the_rung()
    assert jobs.summarise(revision).verdict is Verdict.ELIGIBLE
    assert listed(client, revision) == ("eligible", list(FIRST_LADDER.rungs))
    assert progress_of(revision).unfinished(progress_of(revision).attempts[0]) is None
    assert [each.revision for each in best.kernels([revision.manifest.operator], [TINY])] == [revision]
    runs.measure_again(revision, user)
    assert [job.rungs for job in progress_of(revision).pending] == [rungs.RUNGS]


def test_a_run_that_lacks_a_rung_of_its_own_ladder_is_incomplete(add_the_rung):
    def judged(records):
        return verdict(counted_records(records, TINY, TINY.first_head), TINY, TINY.first_head)

    earlier = ladder_records()
    add_the_rung()
    later = ladder_records()
    assert judged(later) is Verdict.ELIGIBLE
    for missing in rungs.RUNGS:
        assert judged([each for each in later if each.rung != missing]) is Verdict.INCOMPLETE
    assert judged([*earlier, *(each for each in later if each.is_timed)]) is Verdict.INCOMPLETE


def test_the_portal_refuses_a_runner_that_names_fewer_rungs(add_the_rung, revision, runner):
    add_the_rung()
    assert claim(runner, "cpu", ladder=FIRST_LADDER) is None
    assert "same release" in runner.problem
    attempt = claim(runner, "cpu", ladder=rungs.LADDER)
    with pytest.raises(jobs.Refused, match="checks are not this portal's"):
        jobs.record(attempt, record("manifest", submission=revision.submission_id, ladder=FIRST_LADDER))
    jobs.record(attempt, record("manifest", submission=revision.submission_id))
    assert progress_of(revision).rungs["manifest"].status is Status.PASS


@pytest.mark.parametrize(
    ("names", "check_count"),
    [(("manifest", "serving"), 1), (FIRST_LADDER.rungs, 9), (FIRST_LADDER.rungs, 7), ((*FIRST_LADDER.rungs, "x"), 8)],
)
def test_no_ladder_is_less_than_the_first(names, check_count):
    with pytest.raises(ValidationError):
        Ladder(rungs=names, check_count=check_count)


def test_every_rung_names_a_cause_and_has_a_place_of_its_own():
    specs = rungs.RUNG_SPECS.values()
    assert {spec.cause for spec in specs} <= set(Cause.values)
    assert [spec.position for spec in specs] == sorted({spec.position for spec in specs})


def test_the_rungs_declare_themselves_without_torch():
    code = "import sys, runner.ladder.rungs; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
