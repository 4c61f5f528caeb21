from portal import workflow
from portal.workflow import jobs
from runner.results.evidence import EnvelopeProposal
from tests.evidence import ladder_records
from tests.kernels import example
from tests.people import person, program
from tests.portal.reviewing import claim

FIRST = "reviews/1/revisions/1"


def rejected_with_a_proposal(user, runner):
    revision = workflow.submit(example("rms_norm/c", ("[claim]", "# Mine.\n[claim]")), user)
    envelope = revision.manifest.envelope.model_copy(update={"layouts": ("contiguous",), "aligned": True})
    proposal = EnvelopeProposal(envelope=envelope, left_out=["x <b>stepped"], through="determinism")
    attempt = claim(runner, "cpu")
    for record in ladder_records("boundaries", submission=revision.submission_id)[:5]:
        jobs.record(attempt, record.model_copy(update={"proposal": proposal}) if record.failure else record)
    return revision, envelope


def test_the_review_shows_the_envelope_and_a_button_submits_it(user, runner, signed_in):
    revision, envelope = rejected_with_a_proposal(user, runner)
    page = signed_in.get(revision.get_absolute_url()).text
    assert all(words in page for words in ("aligned = true", "x &lt;b&gt;stepped", "Submit that revision"))
    signed_in.post(f"{revision.get_absolute_url()}narrow")
    latest = revision.review.latest()
    assert (latest.number, latest.manifest.envelope) == (2, envelope)
    assert "# Mine.\n[claim]" in latest.submission.files["kernel.toml"]


def test_a_program_reads_the_envelope_and_only_the_author_submits_it(user, runner):
    rejected_with_a_proposal(user, runner)
    result = program().get(FIRST).json()
    [proposal] = [rung["proposal"] for rung in result["rungs"] if rung["proposal"]]
    assert (result["verdict"], 'layouts = ["contiguous"]' in proposal["toml"]) == ("rejected", True)
    assert proposal["summary"].startswith("With this envelope it passes through determinism")
    assert program(person("another")).send(f"{FIRST}/narrow").status_code == 403
    assert program(user).send(f"{FIRST}/narrow").json()["number"] == 2
