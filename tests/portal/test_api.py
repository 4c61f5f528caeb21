"""The API as a program uses it."""

import pytest

from kernels.manifest import MANIFEST
from portal import workflow
from portal.people.roles import Role
from portal.reviews.models import Review
from runner.ladder.rungs import RUNGS
from tests.kernels import example
from tests.people import person, program
from tests.portal.reviewing import claim

FILES = dict(example("rms_norm/c").files)
CHANGED = FILES | {"notes.md": "Unrolled.\n"}
CLAIM = example("rms_norm/c").manifest.claim.model_dump()
FIRST = "reviews/1/revisions/1"


@pytest.fixture
def author(user):
    return program(user)


@pytest.fixture
def reviewer():
    return program(person("reviewer"))


def test_an_agent_submits_waits_reads_why_it_failed_and_finds_it_later(author, run):
    assert author.send("tried-before", {"files": FILES}).json()["count"] == 0
    assert author.send("reviews", {"files": FILES}).json()["latest"]["number"] == 1
    waiting = author.get(FIRST).json()
    assert (waiting["run"], waiting["is_finished"], waiting["rungs"][0]["status"]) == ("queued", False, "pending")
    run("parity")
    result = author.get(FIRST).json()
    assert (result["verdict"], result["is_finished"], result["deciding_rung"]) == ("rejected", True, "parity")
    assert tuple(rung["name"] for rung in result["rungs"]) == RUNGS
    assert result["rungs"][3]["failure"]["problem"] == "parity went wrong"
    assert result["rungs"][3]["reproduce"] == "headroom verify . --target tiny-cpu --seed 7 --through parity"
    assert author.get(f"{FIRST}/evidence?rung=parity").json()["results"][0]["record"]["seed"] == 7

    [hit] = program().get("search?q=RMSNorm&kind=rejection").json()["results"]
    assert hit["rejection"]["rung"] == "parity"
    assert author.send("tried-before", {"files": FILES}).json()["results"][0]["is_same_code"]
    [draft] = author.get("rejections/unconcluded").json()["results"]
    assert author.send(f"rejections/{draft['id']}", {"conclusion": "Off by one."}, "patch").json()["concluded_by"]
    assert author.get("insights").json()["by_rung"] == [{"key": "parity", "count": 1}]
    assert author.get("home").json()["waiting"][0]["todo"] == "Revise or withdraw it"
    [notification] = author.get("notifications?is_read=false").json()["results"]
    assert author.send(f"notifications/{notification['id']}/read").json()["is_read"]


def test_rungs_come_in_the_ladders_order_and_reviewers_by_name(author, revision, run):
    run()
    [attempt] = author.get(f"{FIRST}/attempts").json()["results"]
    assert tuple(each["rung"] for each in attempt["rungs"]) == RUNGS
    for name in ("bea", "cy", "ada"):
        author.put(f"reviews/1/reviewers/{person(name)}")
    [listed] = author.get("reviews").json()["results"]
    assert listed["reviewers"] == author.get("reviews/1").json()["reviewers"] == ["ada", "bea", "cy"]


def test_acceptance_is_refused_until_nothing_blocks_it(author, reviewer, revision, run):
    def blockers():
        return [each["key"] for each in reviewer.get(f"{FIRST}/blockers").json()["blockers"]]

    assert author.put("reviews/1/reviewers/reviewer").json()["reviewers"] == ["reviewer"]
    thread = reviewer.send("reviews/1/threads", {"body": "Why?", "path": MANIFEST, "line": 1}).json()["id"]
    assert blockers() == ["evidence", "checklist", "threads"]
    run()
    questions = reviewer.get(f"{FIRST}/checklists/mine").json()["questions"]
    answers = {"answers": {point["key"]: "yes" for question in questions for point in question["points"]}}
    author.send(f"{FIRST}/checklists/mine", answers, "patch")
    refusal = author.send(f"{FIRST}/accept")
    assert (refusal.status_code, refusal.json()["code"]) == (409, "not_allowed")
    assert reviewer.send(f"{FIRST}/checklists/mine", answers, "patch").json()["is_complete"]
    assert author.send(f"reviews/1/threads/{thread}/replies", {"body": "So."}).json()["replies"][0]["body"] == "So."
    author.send(f"reviews/1/threads/{thread}/resolve")
    assert blockers() == []
    assert reviewer.send(f"{FIRST}/accept").json()["state"] == "accepted"
    assert author.get("targets/tiny-cpu").json()["head"]["seated"][0]["gain"]["value"] == pytest.approx(1.2)
    assert author.get("targets/tiny-cpu/heads/1/content").json()["kernels"] == [FILES]
    assert author.get("insights/claims").json()["results"][0]["was_served"]
    assert reviewer.send("targets/tiny-cpu/heads/1/revert", {"reason": "Slow."}).json()["seated"] == []


def test_a_claim_comes_before_the_code_and_revisions_are_compared(author, run):
    draft = {"title": "An idea", "operator": "rms_norm", "claim": CLAIM}
    assert "claim.share" in author.send("drafts", draft | {"claim": CLAIM | {"share": 13}}).json()["problems"]
    assert author.send("drafts", draft).json()["latest"] is None
    author.send("reviews/1/claims", {"title": "An idea", "claim": CLAIM | {"share": 0.37}})
    assert author.get("reviews/1/claims").json()["results"][1]["claim"]["share"] == 0.37
    author.send("reviews/1/revisions", {"files": FILES})
    run("serving")
    assert author.send("reviews/1/revisions", {"files": CHANGED}).json()["number"] == 2
    run()
    [changed] = author.get("reviews/1/revisions/2/diff?base=1").json()["files"]
    assert changed["patch"].endswith("+Unrolled.\n")
    assert author.get("reviews/1/revisions/2/diff").json()["base"] == "tiny-cpu@0"
    assert author.get("reviews/1/revisions/2/compare?base=1").json()["changed"] == ["serving"]


def test_a_run_is_cancelled_and_repeated_and_every_attempt_stays(author, revision, runner, run):
    claim(runner, "cpu")
    assert author.send(f"{FIRST}/cancel").json()["run"] == "cancelled"
    assert author.send(f"{FIRST}/repeat").json()["run"] == "queued"
    run()
    assert [each["state"] for each in author.get(f"{FIRST}/attempts").json()["results"]] == ["cancelled", "done"]


def test_a_gpu_kernel_waits_for_a_runner_and_its_repeat_is_held(author, run):
    files = {"files": dict(example("rms_norm/triton").files)}
    author.send("reviews", files)
    run()
    assert author.get(FIRST).json()["run"] == "waits_for_gpu"
    run("serving", hardware="h100")
    author.send("reviews", files)
    run()
    assert author.get("reviews/2/revisions/1").json()["run"] == "held"
    assert author.send("reviews/2/revisions/1/run-anyway", {"reason": "New driver."}).json()["run"] == "waits_for_gpu"


def test_a_review_is_rejected_reopened_and_withdrawn(author, reviewer, revision):
    reviewer.send(f"{FIRST}/reject", {"conclusion": "No.", "cause": "upkeep"})
    assert author.get("rejections?review=1").json()["results"][0]["cause"] == "upkeep"
    assert author.send("reviews/1/reopen").json()["state"] == "open"
    assert reviewer.send("reviews/1/withdraw").status_code == 403
    assert author.send("reviews/1/withdraw").json()["state"] == "withdrawn"
    kinds = [event["kind"] for event in author.get("reviews/1/timeline").json()["results"]]
    assert kinds == ["submitted", "rejected", "reopened", "withdrawn"]


def test_a_rejection_from_elsewhere_and_a_target_are_recorded(author):
    given = {"title": "Fused", "operator": "rope", "cause": "slower", "conclusion": "No gain.", "link": "javascript:1"}
    assert "link" in author.send("rejections", given).json()["error"]
    assert author.send("rejections", given | {"link": "https://example.org/1"}).status_code == 201
    assert "values.name" in author.send("targets", {"like": "tiny-cpu", "values": {"name": "tiny-cpu"}}).json()["error"]
    assert author.send("targets", {"like": "tiny-cpu", "values": {"name": "mine"}}).json()["head"]["name"] == "mine@0"


def test_a_change_needs_a_token_and_the_role(signed_in):
    assert program().send("reviews", {"files": FILES}).json()["code"] == "unauthenticated"
    assert program().get("reviews", headers={"Authorization": "Bearer hr_old"}).status_code == 401
    assert program(person("reader", Role.READER)).send("reviews", {"files": FILES}).json()["code"] == "forbidden"
    with_a_cookie = program()
    with_a_cookie.cookies = signed_in.cookies
    assert "CSRF" in with_a_cookie.send("reviews", {"files": FILES}).json()["error"]
    assert not Review.objects.exists()


def test_a_bad_manifest_is_refused_by_its_key(author):
    refusal = author.send("reviews", {"files": FILES | {MANIFEST: FILES[MANIFEST].replace("tiny-cpu", "none")}}).json()
    assert (refusal["code"], list(refusal["problems"])) == ("bad_submission", ["claim.target"])


def test_lists_are_paged_and_filtered(user, revision):
    workflow.submit(example("silu_mul/c"), user)
    page = program().get("reviews?limit=1").json()
    assert (page["count"], page["results"][0]["id"]) == (2, 2)
    assert page["next"] == "http://testserver/api/v1/reviews?limit=1&offset=1"
    assert program().get("reviews?operator=rms_norm&author=author&target=tiny-cpu").json()["count"] == 1


def test_tokens_are_ones_own_and_webhooks_the_administrators(author, reviewer):
    made = author.send("tokens", {"name": "CI"}).json()
    assert made["secret"] not in author.get("tokens").text
    path = f"tokens/{made['token']['id']}"
    assert [each.delete(path).status_code for each in (reviewer, author)] == [404, 204]
    admin, webhook = program(person("boss", Role.ADMIN)), {"url": "https://example.org/hook"}
    assert [each.send("webhooks", webhook).status_code for each in (author, admin)] == [403, 201]
    assert author.get("webhooks/1").status_code == 403
    admin.send("webhooks/1/ping")
    assert admin.get("webhooks/1/deliveries").json()["results"][0]["state"] == "waiting"
