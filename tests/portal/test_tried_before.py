import pytest

from kernels import submission
from portal import workflow
from portal.jobs.queries import progress_of
from portal.people.roles import Role
from portal.rejections import holds
from portal.reviews.heads import current_head
from portal.reviews.models import Event
from portal.search import similar
from portal.workflow import events, targets
from portal.workflow.errors import Forbidden
from runner.results.evidence import Status
from tests.evidence import record
from tests.kernels import example
from tests.portal.past_reviews import ON_A_GPU, elsewhere, person, run_with
from tests.portal.reviewing import claim
from tests.portal.test_pages import text


def renamed(*edits):
    files = example(ON_A_GPU, *edits).files
    source = files["kernel.py"].replace("values", "v").replace("rms_norm", "mine").replace("# row", "# A row")
    return submission.from_texts(
        [("fast.py", source), ("kernel.toml", files["kernel.toml"].replace("kernel.py:rms_norm", "fast.py:mine"))]
    )


@pytest.fixture
def earlier(user, run):
    revision = workflow.submit(example(ON_A_GPU), user)
    run("numerics", hardware="h100")
    return revision.rejection


def test_a_renamed_copy_gets_no_gpu_until_its_author_says_why(earlier, user, runner, signed_in):
    copy = workflow.submit(renamed(), user)
    assert claim(runner, "h100") is None
    page = text(signed_in, copy.get_absolute_url())
    assert "Held: this kernel was rejected before" in page
    assert earlier.get_absolute_url() in page
    assert "Held: say why" in text(signed_in, "/")

    url = f"{copy.get_absolute_url()}run-anyway"
    assert "Write a reason first" in signed_in.post(url, {"reason": " "}, follow=True).text
    assert "run it anyway: A newer Triton." in signed_in.post(url, {"reason": "A newer Triton."}, follow=True).text
    workflow.cancel_runs(copy, user)
    workflow.measure_again(copy, user)
    assert claim(runner, "h100").job.revision == copy


def test_cancelling_and_running_again_does_not_get_round_a_hold(earlier, user, django_user_model):
    copy = workflow.submit(renamed(), user)
    workflow.cancel_runs(copy, user)
    workflow.measure_again(copy, user)
    assert progress_of(copy).activity == "Held: tried before"
    with pytest.raises(Forbidden):
        holds.run_anyway(copy, person(django_user_model, Role.SUBMITTER), "Why not.")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("block // 256", "block // 128"), "similar code"),
        (("hidden + eps", "hidden - eps"), "similar code"),
        ((f'"{example(ON_A_GPU).manifest.claim.target}"', '"qwen3-30b-a3b-h100"'), "same code"),
        (("deterministic = true", "deterministic = false"), "same code"),
    ],
)
def test_another_constant_target_or_envelope_is_only_similar(earlier, user, edit, reason):
    other = workflow.submit(renamed(edit), user)
    assert not holds.is_held(other)
    [found] = similar.to_revision(other)
    assert (found.rejection, found.reasons[0]) == (earlier, reason)


def test_a_copy_that_was_already_queued_is_held_when_the_verdict_comes(user, run):
    workflow.submit(example(ON_A_GPU), user)
    copy = workflow.submit(renamed(), user)
    assert not holds.is_held(copy)
    run("parity", hardware="h100")
    assert holds.is_held(copy)


def test_a_hold_ends_when_the_head_moves(earlier, user):
    copy = workflow.submit(renamed(), user)
    other = workflow.submit(example("silu_mul/triton"), user)
    assert other.target == copy.target
    targets.seat(current_head(other.target), other, None, user)
    events.record(Event.Kind.ACCEPTED, other, user, conclusion="", head=current_head(other.target).name)
    assert not holds.is_held(copy)


def test_a_mended_claim_is_not_held(user, runner):
    workflow.submit(example(ON_A_GPU), user)
    run_with(runner, "h100", record("manifest", Status.FAIL))
    assert not holds.is_held(workflow.submit(renamed(), user))


def test_the_form_is_answered_by_operator_hypothesis_and_code(earlier, user, signed_in):
    idea = elsewhere(
        user, "Clusters", "rope", hypothesis="Thread block clusters share the table through distributed smem"
    )
    other = elsewhere(user, "Unrelated", "rope")

    def answer(**typed):
        return [
            (each.rejection, *each.reasons) for each in signed_in.post("/rejections/similar", typed).context["similar"]
        ]

    hypothesis = "Use distributed shared memory, so that a cluster of thread blocks shares it"
    assert answer() == answer(operator="topk", hypothesis="Tidier\0") == []
    assert answer(operator="topk", hypothesis=hypothesis) == [(idea, "similar hypothesis")]
    assert answer(operator="rope", hypothesis=hypothesis) == [
        (idea, "similar hypothesis", "same operator"),
        (other, "same operator"),
    ]
    panes = {"form-0-name": "fast.py", "form-0-text": renamed().files["fast.py"], "entry": "fast.py:mine"}
    assert answer(operator="topk", **panes) == [(earlier, "same code")]


def test_a_rejection_is_not_similar_to_itself(earlier):
    assert similar.to_revision(earlier.revision) == []
