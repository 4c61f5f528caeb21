from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kernels import operators
from kernels.targets import KNOWN_GPUS, TARGETS
from knowledge import catalog
from portal import workflow
from portal.calculators.roofline import query_for
from portal.jobs.models import Attempt, Evidence, Job, Survey
from portal.operators import best, reference, roofline
from portal.operators.focus import Focus
from portal.operators.reading import LONGEST, reading_list
from portal.rejections import services as rejections
from portal.rejections.models import Rejection
from runner.results.ceiling import Paired
from runner.results.evidence import Roofline, Status, Table, TimedCall
from runner.system.errors import Failure
from tests.evidence import ladder_records, ratio, record, served, survey
from tests.kernels import as_a_fix, example
from tests.portal.past_reviews import elsewhere
from tests.portal.reviewing import changed, person
from tests.portal.test_calculators import solved, words
from tests.portal.timings import ROOF, SHAPE, accept, distinct, judge, timing


def finished(job, runner):
    Job.objects.filter(pk=job.pk).update(state=Job.State.DONE)
    return Attempt.objects.create(job=job, runner=runner, state=Attempt.State.DONE, lease_until=job.created_at)


@pytest.fixture
def timed(user, runner):
    """A new kernel, with a made-up climb in which these records take the place of their rungs'."""

    def timed(*records):
        revision = distinct(user)
        attempt, given = finished(revision.jobs.get(), runner), {each.rung: each for each in records}
        for each in ladder_records():
            data = given.get(each.rung, each).model_copy(update={"submission": revision.submission_id})
            Evidence.objects.create(attempt=attempt, rung=each.rung, data=data.model_dump(mode="json"))
        return revision

    return timed


def winners():
    return [each.revision for each in best.kernels(Focus().names, list(TARGETS.values()))]


def surveyed(runner, head):
    attempt = finished(Job.objects.create(head=head, hardware="cpu", state=Job.State.DONE), runner)
    Survey.objects.create(attempt=attempt, data=survey(head).model_dump(mode="json"))


def test_the_best_kernel_covers_the_most_and_then_takes_the_least_time(timed):
    older = timed(timing(1e-5, calls_left=None))
    assert winners() == [older]
    timed(timing(3e-4))
    fastest = timed(timing(2e-4, Status.FAIL))  # Right, though its ceiling was too low.
    timed(timing(1e-5, calls_left=40))
    assert winners() == [fastest]


@pytest.mark.parametrize(
    "spoiler",
    [
        record("numerics", Status.FAIL),
        record("determinism", Status.SKIPPED),
        record("integration", Status.FAIL),
        record("serving", Status.FAIL),
        timing(1e-5, Status.INVALID),
    ],
    ids=lambda each: f"{each.rung} {each.status}",
)
def test_a_faster_kernel_that_is_not_known_to_be_right_is_not_the_best(timed, spoiler):
    right = timed(timing(3e-4))
    timed(timing(1e-5), spoiler)
    assert winners() == [right]


def test_nor_is_one_that_a_reviewer_found_wrong(timed):
    right, fast, reviewer = timed(timing(3e-4)), timed(timing(1e-5)), person("reviewer")
    workflow.reject(fast, reviewer, "Too much to keep up.")
    assert winners() == [fast]
    rejections.conclude(Rejection.objects.get(), reviewer, cause="wrong")
    assert winners() == [right]


@pytest.mark.parametrize(
    ("failure", "is_wrong"),
    [
        (record("numerics", Status.FAIL), True),
        (record("microbenchmark", Status.FAIL), True),
        (record("serving", Status.FAIL), True),
        (record("build", Status.FAIL), False),
        (record("boundaries", Status.FAIL, failure=Failure(problem="Nothing to fix.", where="kernel.toml")), False),
        (served(0.9), False),
    ],
    ids=lambda each: getattr(each, "rung", None),
)
def test_what_a_check_finds_of_a_copy_in_another_review_counts(user, runner, failure, is_wrong):
    right = judge(distinct(user), runner, timing(3e-4))
    fast = judge(workflow.submit(example("rms_norm/c"), user), runner, timing(1e-5))
    judge(workflow.submit(changed("# Another comment."), user), runner, timing(2e-5), failure)
    assert winners() == [right if is_wrong else fast]


def test_a_kernel_that_fails_a_recheck_is_not_the_best(user, runner):
    right = judge(distinct(user), runner, timing(3e-4))
    fast = accept(judge(distinct(user), runner, timing(1e-5)), user)
    attempt = finished(Job.objects.create(revision=fast, head="tiny-cpu@0", hardware="cpu", is_recheck=True), runner)
    assert winners() == [fast]
    Evidence.objects.create(attempt=attempt, rung="parity", data=record("parity", Status.FAIL).model_dump(mode="json"))
    assert winners() == [right]


def test_a_fix_shows_the_accepted_kernel_wrong_before_it_is_accepted_itself(user, runner):
    fast = accept(judge(distinct(user), runner, timing(1e-5)), user)
    case = as_a_fix("dims = { tokens = 4, hidden = 64 }")
    nothing = Failure(problem="The fix's case does not fail.", where="kernel.toml")
    judge(distinct(user, case), runner, record("boundaries", Status.FAIL, failure=nothing))
    assert winners() == [fast]
    fix = judge(distinct(user, case), runner, timing(1e-3))
    assert winners() == [fix]


def test_a_kernel_within_noise_of_an_accepted_one_does_not_displace_it(user, runner):
    accepted = accept(judge(distinct(user), runner, timing(2e-4)), user)
    level = Paired(head=[1e-4, 1.2e-4] * 2, other=[1.1e-4, 1e-4] * 2)  # A later baseline may make fewer calls.
    judge(distinct(user), runner, timing(1e-4, Status.FAIL, operator_seconds=level))
    assert winners() == [accepted]
    faster = judge(distinct(user), runner, timing(1.5e-4))
    assert winners() == [faster]


def test_a_rejected_best_kernel_and_one_within_noise_are_called_that(client, user, runner):
    judge(distinct(user), runner, timing(1e-3, Status.FAIL, operator_seconds=ratio(1.01, noise=0.1)))
    page = words(client.get("/operators/rms_norm/"))
    assert "Best so far 1.01× within noise of the baseline Rejected" in page
    assert f"Rejected: {Rejection.objects.get().get_cause_display().lower()}" in page


def test_the_pages_of_an_operator_a_review_and_a_target_give_the_same_figures(client, user, runner):
    revision = judge(distinct(user), runner, timing(2e-4), served(1.03, noise=0.1))
    workflow.measure_again(revision, user)
    judge(revision, runner, timing(3e-4, removal_seconds=ratio(1.5)))
    surveyed(runner, "tiny-cpu@0")
    operator, review = (words(client.get(url)) for url in ("/operators/rms_norm/", revision.get_absolute_url()))
    for pooled in ("4.00×", "27.3%", "1.115×"):  # 2 ms over 0.5 ms, 1 − 1 / 1.375, and the mean of 1.03 and 1.2
        assert (pooled in operator, pooled in review) == (True, True), pooled
    for url in ("/operators/rms_norm/", "/operators/", "/targets/tiny-cpu/", "/targets/tiny-cpu/heads/0/", "/"):
        assert all(figure in words(client.get(url)) for figure in ("20.0%", "1.176×")), url


@pytest.mark.parametrize("name", operators.names())
def test_the_calculator_counts_each_served_shape_as_the_operators_page_does(name):
    spec = operators.spec(name)
    for target in TARGETS.values():
        for shape in spec.served(target):
            if inputs := query_for(spec, target, shape.dims):
                assert solved("roofline", **inputs).work == spec.work_on(target, shape.dims)


@pytest.mark.parametrize(("hardware", "microseconds"), [("h100", 85.9), ("a100-80gb", 171.8)])
def test_the_calculator_gives_the_floor_of_a_timed_call_in_fp8(hardware, microseconds):
    spec, target = operators.spec("block_scaled_gemm"), replace(TARGETS["qwen3-8b-h100"], hardware=KNOWN_GPUS[hardware])
    timed = TimedCall(label="", dims=dict.fromkeys(spec.dims, 4096), seconds={"candidate": 2e-4}, cache="cold")
    line = Roofline(bytes_per_second=3e12, flops_per_second=8e14, launch_seconds=1e-6)
    [call] = roofline.calls(timing(2e-4, timed_calls=[timed], roofline=line), spec, target)
    answer = solved("roofline", **call.calculation)
    assert call.floor[0] == pytest.approx(answer.floor) == pytest.approx(microseconds / 1e6, rel=1e-3)
    assert call.distance == pytest.approx(answer.over_floor)


def test_the_list_of_operators_begins_with_the_headroom_and_counts_what_was_tried(client, user, runner):
    assert "No survey shows yet" in words(client.get("/operators/"))
    surveyed(runner, "tiny-cpu@0")
    elsewhere(user, "An idea", "add_rms_norm")
    Rejection.objects.create(title="Theirs", operator="rope", also=["rms_norm"], cause="wrong", is_shipped=True)
    assert "1 rejected and 1 in other projects" in words(client.get("/operators/rms_norm/"))
    page = client.get("/operators/")
    assert "RMSNorm rms_norm 20.0% 1.176× on tiny-cpu 1 rejected 1 elsewhere 4-bit" in words(page)
    assert len(page.context["entries"]) == len(operators.names())


def test_the_plot_says_when_the_cache_beats_the_roof(client, timed):
    timed(timing(1e-4))
    page = client.get("/operators/rms_norm/").text
    assert "52.45" in page
    assert "1.91×" in page
    assert "beaten" not in page
    timed(timing(2e-5))
    assert "beaten from the cache by this kernel<" in client.get("/operators/rms_norm/").text


def test_evidence_of_the_release_gives_the_same_calls():
    now, spec, target = timing(1e-4), operators.spec("rms_norm"), TARGETS["tiny-cpu"]
    samples = {f"seconds a call, {side}, {SHAPE}": [each] * 4 for side, each in now.timed_calls[0].seconds.items()}
    table = Table(title="Times", columns=["Shape", "Cache"], rows=[[SHAPE, "warm"]])
    [call] = roofline.calls(timing(1e-4, timed_calls=[], samples=samples, tables=[table]), spec, target)
    assert [call] == roofline.calls(now, spec, target)


def test_older_evidence_is_shown_without_a_roof(client, timed):
    timed(timing(1e-4, timed_calls=[], roofline=None))
    assert "nothing to plot" in client.get("/operators/rms_norm/").text
    timed(timing(5e-5, roofline=None))
    page = client.get("/operators/rms_norm/").text
    assert "no roof to draw" in page
    assert "<polyline" not in page


@pytest.mark.parametrize(("flops", "across"), [(0, "Bytes moved by a call"), (10**9, "FLOPs a byte")])
def test_a_call_at_the_roofline_is_drawn_on_the_roof(flops, across):
    call = roofline.Call("", 10**6, flops, {"kernel": ROOF.floor(10**6, flops)[0]}, "cold", ROOF)
    plot = roofline.plot([call])
    [(_, x, y, _)], (_, ridge, end) = plot.marks, plot.roof
    assert plot.x.label == across
    assert ridge[0] < x < end[0]
    assert y == ridge[1] == end[1]


def test_a_share_is_that_of_the_current_head_and_names_its_method_and_device(client, runner):
    surveyed(runner, "tiny-cpu@1")
    assert "20.0%" not in client.get("/operators/rms_norm/").text
    surveyed(runner, "tiny-cpu@0")
    for url in ("/operators/rms_norm/", "/models/qwen3/"):
        page = client.get(url).text
        assert all(words in page for words in ("20.0%", "removal", "a made-up device")), url
    for url in ("/operators/rope/", "/models/llama/", "/hardware/hopper/"):
        assert "20.0%" not in client.get(url).text


@pytest.mark.parametrize("url", ["/operators/rms_norm/", "/models/qwen3/", "/reading-list/?operator=rms_norm"])
def test_the_queries_do_not_grow_with_the_reviews(client, timed, url):
    reviewer, counts = person("reviewer"), []
    for more in (1, 9):
        for _ in range(more):
            timed(timing(1e-4))
            workflow.reject(timed(timing(2e-4)), reviewer, "Slower.")
            rejections.pin(Rejection.objects.latest("pk"), reviewer)
        with CaptureQueriesContext(connection) as queries:
            assert "Slower." in client.get(url).text
        counts.append(len(queries))
    assert counts[0] == counts[1] < 20


@pytest.mark.parametrize("name", operators.names())
def test_every_reference_is_found_as_source(name):
    code = "\n".join(reference.source(name).values())
    assert "reference" in code or "bounds(" in code
    assert "Control(" not in code


def test_a_reference_is_followed_into_its_family():
    assert "torch.sqrt" in reference.source("qk_norm_rope")["kernels/families/norm.py"]
    assert "def reference" in reference.source("lm_head")["kernels/families/matmul.py"]


def test_a_hub_without_a_target_says_so(client):
    urls = [*(f"/hardware/{key}/" for key in catalog.HARDWARE), *(f"/models/{key}/" for key in catalog.MODELS)]
    used = [url.split("/")[2] for url in urls if "no shapes, shares" not in client.get(url).text]
    assert used == ["hopper", *catalog.MODELS]
    assert client.get("/hardware/volta/").status_code == client.get("/models/gpt/").status_code == 404


@pytest.mark.parametrize(
    ("model", "hardware", "hubs"),
    [
        ("Qwen3-8B", "8xH200", {"qwen3", "hopper"}),
        ("Qwen/Qwen3-30B-A3B", "NVIDIA L40S", {"qwen3-moe", "ada"}),
        ("gemma-3-4b", "MI300X", {"gemma", "cdna3"}),
        ("Llama 3", "A100 80GB", {"llama", "ampere"}),
        ("Qwen3.5-35B-A3B", "B200", {"qwen3-5", "blackwell"}),
        ("DeepSeek-R1", "", {"deepseek-v3"}),
        ("openai/gpt-oss-20b", "", {"gpt-oss"}),
        ("Mixtral", "RTX A4000", set()),
    ],
)
def test_a_rejection_from_elsewhere_is_filed_by_its_words(client, user, model, hardware, hubs):
    elsewhere(user, "An idea", model=model, hardware=hardware)
    found = {key for key in catalog.MODELS if Focus(model=key).rejections([])}
    assert found | {key for key in catalog.HARDWARE if Focus(hardware=key).rejections([])} == hubs
    for key in hubs:
        focus = Focus(model=key) if key in found else Focus(hardware=key)
        assert "An idea" in client.get(f"/rejections/?{focus.as_filters}").text


def test_every_reading_list_is_short_and_has_what_was_asked_for():
    for name in ("", *operators.names()):
        for model in ("", *catalog.MODELS):
            for hardware in ("", *catalog.HARDWARE):
                listed = [each.article for each in reading_list(Focus(name, model, hardware))]
                assert 0 < len(listed) == len({each.slug for each in listed}) <= LONGEST
                for kind, field, key in (
                    ("operator", "operators", name),
                    ("model", "models", model),
                    ("hardware", "hardware", hardware),
                ):
                    own = [
                        each
                        for each in catalog.articles().values()
                        if each.kind == kind and key in getattr(each, field)
                    ]
                    assert bool(own) == any(each in own for each in listed)
                    assert all(each in own for each in listed if each.kind == kind)


def test_the_reading_list_is_the_same_on_the_page_and_in_the_api(client, user):
    rejections.pin(elsewhere(user, "An idea", "rope", "The table is the cost."), person("reviewer"))
    query = {"operator": "rope", "model": "qwen3-moe", "hardware": "hopper"}
    answer, page = client.get("/api/v1/reading-list", query).json(), client.get("/reading-list/", query).text
    assert answer["targets"] == ["qwen3-30b-a3b-vllm-h100", "qwen3-30b-a3b-h100"]
    assert [each["conclusion"] for each in answer["lessons"]] == ["The table is the cost."]
    assert "The table is the cost." in page
    places = [page.index(f"/knowledge/{each['slug']}/") for each in answer["articles"]]
    assert places == sorted(places)
    assert client.get(answer["articles"][0]["markdown_url"]).text.startswith("# ")
    assert "cannot be measured here" in client.get("/reading-list/?hardware=cdna3").text


@pytest.mark.parametrize("query", [{"operator": "os"}, {"model": "\0"}, {"hardware": "("}])
def test_an_unknown_choice_is_refused_in_words(client, query):
    page = client.get("/reading-list/", query)
    assert (page.status_code, "Choose one from the list." in page.text) == (400, True)
    assert client.get("/api/v1/reading-list", query).status_code == 400
