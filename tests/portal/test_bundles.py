"""Exporting reviews, importing them as history, and the sample history."""

import copy
import gzip
import io
import json
import random
import re

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.db import connection, transaction

from kernels.manifest import MANIFEST, ManifestError
from kernels.submission import from_texts
from kernels.targets import TARGETS
from portal import workflow
from portal.attachments import services as attachments
from portal.attachments.models import Attachment
from portal.audit.models import Entry
from portal.bundles import files, samples
from portal.bundles import services as bundles
from portal.bundles.exporting import bundle_of
from portal.core.upgrade import migrated
from portal.jobs.models import Evidence, Job, Runner, Survey
from portal.jobs.queries import progress_of
from portal.operators import best
from portal.overview import home
from portal.rejections import holds, lessons
from portal.rejections import services as rejections
from portal.rejections.models import Rejection
from portal.rejections.queries import lacking_a_conclusion
from portal.reviews.heads import current_head, imported_heads
from portal.reviews.models import Comment, Decision, Origin, Review, Revision
from portal.search import queries as search
from portal.search import similar
from portal.site import first_start
from portal.targets.queries import all_targets, find_target
from portal.workflow import jobs, targets
from runner.results.verdict import Verdict
from tests import kept
from tests.commands import command
from tests.evidence import survey
from tests.kernels import example
from tests.people import program
from tests.portal.past_reviews import ON_A_GPU
from tests.portal.reviewing import ALL_YES, changed, claim, person, revise

THERE = "tiny-cpu~team"


def reading_of(reviews):
    """What the pages say of each revision."""
    found = []
    for revision in Revision.objects.filter(review__in=reviews).order_by("review", "number"):
        progress, review = progress_of(revision), revision.review
        found.append(
            (
                (revision.title, revision.created_at, review.state, revision.submission.files, revision.is_stale),
                (progress.verdict, progress.is_stale, progress.head.number, progress.comparison.gain, progress.rungs),
                [(row.data, row.received_at) for row in progress.rows],
                [(each.answers, each.notes, str(each.status)) for each in revision.checklists.order_by("pk")],
                revision.decision and (revision.decision.outcome, revision.decision.conclusion),
                list(Rejection.objects.filter(revision=revision).values_list("cause", "conclusion", "retry_when")),
                [(each.body, each.line, bool(each.thread), each.is_unresolved) for each in review.comments.all()],
                list(review.events.values_list("kind", "created_at")),
                list(Attachment.objects.filter(revision=revision).values_list("side", "name", "data", "created_at")),
            )
        )
    return found


def row_counts():
    models = [model for model in apps.get_models() if model._meta.app_label not in ("sessions", "audit", "bundles")]
    return {model: model._base_manager.count() for model in models}


@pytest.fixture
def elsewhere(run, runner):
    """The bundle of a portal with a bit of everything, and how that read. The portal itself is then gone."""

    def survey_the_head():
        attempt = claim(runner, "cpu")
        jobs.record_survey(attempt, survey(attempt.job.head))

    def accept(revision):
        workflow.save_checklist(revision, ada, ALL_YES)
        workflow.accept(revision, ada, "Worth having.")
        survey_the_head()

    with transaction.atomic():
        ada = person("ada")
        first = workflow.submit(example("rms_norm/c-eps-outside-root"), ada)
        run("parity")
        second = revise(first)
        run()
        thread = workflow.comment(second.review, ada, "Why two passes?", path="kernel.c", line=2)
        workflow.reply(thread, ada, "For the mean.")
        workflow.resolve(thread, ada)
        attachments.attach(second, ada, side="after", name="mine.json", text='{"output_throughput": 812.5}')
        workflow.submit(changed("# goes stale"), ada)
        run()
        accept(second)
        reverted = workflow.submit(example("silu_mul/c"), ada)
        run()
        accept(reverted)
        targets.revert(reverted.moves.get(), ada, "It broke a build.")
        survey_the_head()
        workflow.submit(changed("# is eligible"), ada)
        run()
        slow = workflow.submit(example(ON_A_GPU), ada)
        run("serving", "h100")
        workflow.reject(slow, ada, "The zeppelin hides it.", cause="overlapped", retry_when="Graphs are off.")
        rejections.pin(slow.rejection, ada)
        workflow.file_claim(ada, title="A draft", operator="rms_norm", claim=first.manifest.claim)
        workflow.submit(changed("# is queued"), ada)
        made = files.dump(bundle_of(name="team", is_model_written=True)), reading_of(Review.objects.all())
        transaction.set_rollback(True)
    return made


@pytest.fixture
def values(elsewhere):
    return json.loads(gzip.decompress(elsewhere[0]))


def add(content, **options):
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    return bundles.add(files.read(io.BytesIO(content)), **options)


@pytest.fixture
def origin(elsewhere):
    return add(elsewhere[0])[0]


@pytest.fixture
def admin(client):
    client.force_login(boss := User.objects.create_superuser("boss"))
    return boss


def test_an_imported_history_reads_as_it_did(elsewhere, revision, client):
    origin = add(elsewhere[0])[0]
    assert reading_of(origin.reviews.all()) == elsewhere[1]
    assert {each[1][:2] for each in elsewhere[1]} >= {(Verdict.ELIGIBLE, False), (Verdict.INCOMPLETE, True)}
    head = current_head(find_target(THERE))
    assert ([move.is_revert for move in head.moves], head.gain) == ([False, False, True], pytest.approx(1.2, abs=0.01))
    assert "1,234.5" in client.get(f"/targets/{THERE}/").text
    downloaded = client.get(f"/targets/{THERE}/heads/1/head.json").json()
    assert (downloaded["target"]["name"], len(downloaded["kernels"])) == ("tiny-cpu", 1)
    assert program().get(f"targets/{THERE}/heads/1").json()["name"] == f"{THERE}@1"


def test_a_draft_of_a_fusion_travels_too(user, client):
    kernel = example("add_rms_norm/c-fp8-groups").manifest
    workflow.file_claim(user, title="Fused", operator=kernel.operator, claim=kernel.claim)
    draft = add(files.dump(bundle_of(name="team")))[0].reviews.get()
    assert kernel.operator in client.get(draft.get_absolute_url()).text


@pytest.mark.slow
def test_it_is_labelled_wherever_it_shows(origin, client, admin):
    slow = Revision.objects.get(target_name="qwen3-8b-vllm-h100~team")
    label = f"Imported from team · a made-up device · {slow.created_at.day} {slow.created_at:%b %Y}"
    for path in ("/", slow.get_absolute_url(), "/rejections/", "/search/?q=zeppelin", "/operators/rms_norm/"):
        page = client.get(path).text
        assert label in page, path
        assert "model-written" in page.lower(), path
    assert label in client.get(f"/reviews/{slow.review_id}/export.md").text
    assert ("Eligible elsewhere" in (page := client.get("/").text), "badge eligible" in page) == (True, False)
    assert "imported: rejected" in client.get(f"/reviews/{slow.review_id}/badge.svg").text
    assert all(words in client.get("/insights/").text for words in ("7 imported reviews", THERE))
    assert f"/targets/{THERE}/heads/3/" in client.get("/operators/rms_norm/").text
    assert [lesson.title for lesson in lessons.pinned()] == [f"{slow.title} [imported] (model-written)"]
    assert program().get(f"reviews/{slow.review_id}").json()["provenance"] == label


@pytest.mark.slow
def test_every_link_from_its_pages_leads_somewhere(origin, client, admin):
    starts = ["/reviews/imports/", f"/targets/{THERE}/", *(each.get_absolute_url() for each in origin.reviews.all())]
    links = {
        link for path in starts for link in re.findall(r'href="(/(?:reviews|targets)/[^"#?]*)', client.get(path).text)
    }
    assert len(links) > 30
    assert {link: code for link in links if (code := client.get(link).status_code) != 200} == {}


def test_it_decides_nothing_here(origin, user, run):
    assert [current_head(target).number for target in all_targets().values()] == [0] * len(TARGETS)
    assert not Job.objects.filter(state__in=Job.PENDING).exists()
    assert (home.waiting_for(user), home.runners(), list(lacking_a_conclusion())) == (
        [],
        [(Runner.objects.get(), None)],
        [],
    )

    same_files = workflow.submit(changed("# is eligible"), user)
    assert (progress_of(same_files).verdict, progress_of(same_files).rungs) == (Verdict.INCOMPLETE, {})
    run()
    assert "Pooled" not in progress_of(same_files).rungs["serving"].summary

    repeat = workflow.submit(example(ON_A_GPU), user)
    assert not holds.is_held(repeat)
    assert similar.to_revision(repeat)[0].rejection.conclusion == "The zeppelin hides it."

    content = example("rms_norm/c").files
    with pytest.raises(ManifestError):
        workflow.submit(from_texts({**content, MANIFEST: content[MANIFEST].replace("tiny-cpu", THERE)}.items()), user)


@pytest.mark.slow
def test_not_even_an_administrator_can_change_or_run_it(origin, admin):
    eligible = Revision.objects.get(verdict=Verdict.ELIGIBLE, review__state="open")
    review, head, before = eligible.review, current_head(eligible.target), row_counts()
    thread, rejection = (
        head.moves[0].revision.review.comments.first(),
        Rejection.objects.filter(concluded_by=None).get(),
    )
    for attempt in (
        lambda: workflow.save_checklist(eligible, admin, ALL_YES),
        lambda: workflow.accept(eligible, admin),
        lambda: workflow.reject(eligible, admin, "No."),
        lambda: workflow.measure_again(eligible, admin),
        lambda: workflow.revise(review, changed("# mine"), admin),
        lambda: workflow.withdraw(review, admin),
        lambda: workflow.reopen(origin.reviews.get(state="rejected"), admin),
        lambda: workflow.link(review, admin, "https://example.org/1"),
        lambda: workflow.add_reviewer(review, admin, admin),
        lambda: workflow.comment(review, admin, "Hello."),
        lambda: workflow.reply(thread, admin, "Hello."),
        lambda: workflow.resolve(thread, admin, False),
        lambda: rejections.conclude(rejection, admin, conclusion="Mine."),
        lambda: targets.revert(head.moves[0], admin, "Because."),
        lambda: targets.survey(head, admin),
        lambda: bundle_of([review.pk]),
    ):
        with pytest.raises(workflow.NotAllowed):
            attempt()
    assert row_counts() == before


@pytest.mark.slow
def test_its_people_and_runners_are_only_names(elsewhere, client, admin):
    ours = person("ada")
    origin = add(elsewhere[0])[0]
    assert not Review.objects.filter(author=ours).exists()
    assert "ada (team, model-written)" in map(str, origin.people.all())
    assert not any(each.is_active or each.has_usable_password() or each.email for each in origin.people.all())
    assert "(team" not in client.get("/people/").text
    assert not ours.notifications.exists()
    assert jobs.authenticate(Runner.with_imported.get(name="tester (team)").token_hash) is None


@pytest.mark.slow
def test_importing_again_changes_nothing_and_another_bundle_needs_its_own_name(origin, values):
    before = row_counts()
    saved_by_an_editor = b"\xef\xbb\xbf" + json.dumps(values, indent=4).replace("\n", "\r\n").encode()
    assert add(saved_by_an_editor) == add(values, name="again") == (origin, False)
    assert row_counts() == before
    values["reviews"].pop()
    with pytest.raises(files.BundleError, match="Another bundle was imported as team"):
        add(values)
    assert add(values, replace=True)[0].reviews.count() == Review.objects.count() == 6
    values["reviews"].pop()
    other = add(values, name="team2")[0]
    bundles.remove(origin)
    assert other.reviews.count() == Review.objects.count() == 5
    assert [head.number for head in imported_heads()] == [0, 3]


@pytest.mark.slow
def test_addresses_and_pins_outlast_a_replacement_and_a_removal(values, user):
    def addresses():
        return {
            *Review.objects.values_list("pk", "created_at"),
            *Comment.objects.values_list("pk", "review", "body"),
            *Rejection.objects.values_list("pk", "revision__review", "revision__number", "pinned_by__username"),
        }

    drafted = values["reviews"][0]["revisions"][0]["rejection"]
    drafted["concluded_by"] = "ada"
    add(values, is_sample=True)
    rejections.pin(Rejection.objects.get(pinned_by=None), user)
    rejections.unpin(Rejection.objects.exclude(pinned_by=user).get(), user)
    before, dropped = addresses(), values["reviews"].pop(1)
    drafted["conclusion"] = "Reworded."
    origin, _ = add(values, replace=True, is_sample=True)
    assert (len(before - addresses()), addresses() - before) == (1, set())
    assert [lesson.conclusion for lesson in lessons.pinned()] == ["Reworded."]

    bundles.remove(origin)
    ours = workflow.submit(example("rms_norm/c"), user).review
    values["reviews"].append(dropped)
    add(values, is_sample=True)
    assert addresses() - {(ours.pk, ours.created_at)} == before
    logged = Entry.objects.filter(kind__in=["data", "account"]).exclude(text__contains="author").order_by("pk")
    assert [each.text.split()[0] for each in logged] == ["imported", "replaced", "removed", "imported"]


@pytest.mark.slow
def test_removal_leaves_every_table_as_it_was(elsewhere, revision, run, django_capture_on_commit_callbacks):
    run("parity")
    with django_capture_on_commit_callbacks(execute=True):
        apps.get_model("search", "Document").objects.all().delete()
        migrated.send(None)
    before, ours = row_counts(), reading_of([revision.review])
    with django_capture_on_commit_callbacks(execute=True):
        origin = add(elsewhere[0])[0]
    assert search.search("zepelin")
    with django_capture_on_commit_callbacks(execute=True):
        bundles.remove(origin)
    assert (row_counts(), reading_of([revision.review])) == (before, ours)
    assert not search.search("zeppelin")


def test_a_review_takes_along_those_that_made_its_heads(user, run, client):
    accepted = workflow.submit(example("rms_norm/c"), user)
    run()
    workflow.save_checklist(accepted, user, ALL_YES)
    workflow.accept(accepted, user)
    asked, _ = (workflow.submit(changed(marker), user).review for marker in ("# asked", "# not asked"))
    content = client.get(f"/reviews/{asked.pk}/bundle.json.gz").content
    assert [each.id for each in files.read(io.BytesIO(content)).reviews] == [accepted.review_id, asked.pk]
    assert program().get(f"bundle?review={asked.pk}").json() == json.loads(gzip.decompress(content))


def evidence_of(values):
    return values["reviews"][0]["revisions"][1]["jobs"][0]["attempts"][0]["results"]


FAULTS = {
    "has version '2'": lambda values: values.update(version=2),
    "not a bundle": lambda values: values.pop("format"),
    "'name'": lambda values: values.update(name="../x"),
    "about other files": lambda values: values["reviews"][0]["revisions"][1]["files"].update({"more.py": "x = 1"}),
    "not a usable file name": lambda values: values["reviews"][-1]["revisions"][0]["files"].update({"../x.py": ""}),
    "lacks the head": lambda values: evidence_of(values)[0]["data"].update(head="tiny-cpu@9"),
    "'status'": lambda values: evidence_of(values)[0]["data"].update(status="splendid"),
    "lacks the target": lambda values: values["targets"].pop(),
    "lacks review and revision": lambda values: values["reviews"].pop(0),
    "does not follow": lambda values: values["targets"][1]["moves"][0].update(is_revert=True),
    "http:// or https://": lambda values: values["reviews"][-1].update(pull_request="javascript:alert(1)"),
    "NUL": lambda values: values["reviews"][0].update(title="a\0"),
    "JSON": lambda values: evidence_of(values)[0]["data"].update(seconds=float("nan")),
    "jobs.0.state": lambda values: values["reviews"][-1]["revisions"][0]["jobs"][0].update(state="queued"),
    "overflow": lambda values: evidence_of(values)[8]["data"]["operator_seconds"].update(other=[1e308] * 8),
    "its dtype": lambda values: values["targets"][1]["definition"].update(dtype="int3"),
    "at most 500 items": lambda values: values.update(reviews=values["reviews"][-2:-1] * 501),
}


@pytest.mark.slow
def test_a_faulty_bundle_is_refused_whole_with_the_cause(values):
    before = row_counts()
    for words, spoil in FAULTS.items():
        spoil(spoilt := copy.deepcopy(values))
        with pytest.raises(files.BundleError, match=re.escape(words)):
            add(spoilt)
        assert row_counts() == before, words


@pytest.mark.slow
def test_a_bundle_that_would_break_a_shared_page_is_refused_whole(values, monkeypatch):
    before = row_counts()
    monkeypatch.setattr(best.Best, "speedup", property(lambda _: 1 / 0))
    with pytest.raises(files.BundleError, match="/operators/rms_norm/ would show"):
        add(values)
    assert row_counts() == before


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: b"", "is JSON"),
        (lambda: b"[" * 100_000, "is JSON"),
        (lambda: gzip.compress(b"{}" * 1000)[:-9], "cut short"),
        (lambda: "{}".encode("utf-16"), "UTF-8"),
        (lambda: gzip.compress(b" " * 2**20) * 2000, "at most 64 MiB"),
    ],
)
def test_a_file_that_is_no_bundle_is_refused(content, words):
    with pytest.raises(files.BundleError, match=words):
        add(content())


@pytest.mark.slow
def test_any_one_odd_value_is_refused_or_leaves_pages_that_work(values, client, admin):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    chance = random.Random(7)
    values.update(reviews=values["reviews"][4:5], targets=values["targets"][:1])
    for node, key in chance.sample(list(places(values)), 25):
        kept, node[key] = node[key], chance.choice([None, "", "<script>", -1, 0, 10**30, [], {}])
        with transaction.atomic():
            try:
                review = add(values)[0].reviews.get()
            except files.BundleError:
                assert not Review.objects.exists()
            else:
                for path in ("/", "/rejections/", "/hardware/hopper/", review.get_absolute_url()):
                    response = client.get(path)
                    assert (response.status_code, "<script>" in response.text) == (200, False), (key, path)
            transaction.set_rollback(True)
        node[key] = kept


@pytest.mark.slow
def test_an_administrator_imports_exports_and_removes_on_the_page(elsewhere, client, user, admin):
    def post(**data):
        return client.post("/reviews/imports/change", data, follow=True)

    assert "Imported 7 reviews as ours" in post(bundle=io.BytesIO(elsewhere[0]), name=" Ours").text
    assert "is JSON" in post(bundle=io.BytesIO(b"hello")).text
    assert "no reviews to export" in client.get("/reviews/bundle.json.gz", follow=True).text
    workflow.submit(example("rms_norm/c"), user)
    assert len(files.read(io.BytesIO(client.get("/reviews/bundle.json.gz?target=tiny-cpu").content)).reviews) == 1
    client.force_login(user)
    assert post(remove="ours").status_code == client.get("/reviews/bundle.json.gz").status_code == 403
    client.force_login(admin)
    assert "This removes 7 reviews, with 2 rejections, 2 comments" in post(remove="ours").text
    assert "Choose the bundle again" in post(name="ours", confirmed="0" * 64).text
    assert "Nothing has been imported" in post(remove="ours", confirmed="yes").text


@pytest.mark.slow
def test_the_api_does_the_same(values, user, admin):
    api = program(admin)
    assert program(user).send("imports", {"bundle": values}).status_code == 403
    assert [api.send("imports", {"bundle": values}).status_code for _ in range(2)] == [201, 200]
    assert [(each["name"], each["count"]) for each in api.get("imports").json()["results"]] == [("team", 7)]
    assert "not a bundle" in api.send("imports", {"bundle": {}}).json()["problems"]["bundle"]
    assert program(user).delete("imports/team").status_code == program(user).get("bundle").status_code == 403
    assert (api.delete("imports/team").status_code, Review.objects.count()) == (204, 0)


@pytest.mark.django_db(transaction=True)
def test_the_commands_do_the_same(revision, run, tmp_path):
    run()
    for name in ("one.json", "two.json.gz"):
        command("export_reviews", tmp_path / name, "--name", "team")
    assert (tmp_path / "one.json").read_bytes() == gzip.decompress((tmp_path / "two.json.gz").read_bytes())
    assert command("import_reviews", tmp_path / "one.json") == "Imported 1 review as team.\n"
    assert "here already" in command("import_reviews", tmp_path / "two.json.gz")
    for arguments, words in (
        (("import_reviews", tmp_path / "none.json"), "No such file"),
        (("export_reviews", "12"), "Give the file first"),
        (("export_reviews", tmp_path / "x.json", "999"), "no review 999"),
        (("remove_import", "other"), "Imported: team"),
    ):
        assert words in command(*arguments, status=1)
    command("remove_import", "team")
    assert "no sample history" in command("samples", "remove")
    assert list(Review.objects.all()) == [revision.review]


@pytest.mark.slow
def test_a_new_portal_shows_the_samples_until_they_are_removed(elsewhere, tmp_path, monkeypatch, client, admin):
    monkeypatch.setattr(samples, "FOLDER", tmp_path)
    assert "comes with no sample history" in samples.load()
    (tmp_path / "team.json.gz").write_bytes(elsewhere[0])
    first_start.submit_examples()
    page = client.get("/").text
    assert all(
        words in page for words in ("Sample · a made-up device", "7 sample reviews", "Remove the sample history")
    )
    assert page.index("Where the headroom is") < page.index("These were measured elsewhere") < page.index("7 sample")
    assert not Review.objects.earliest("pk").is_imported

    client.post("/reviews/imports/change", {"samples": "remove", "confirmed": "yes"})
    first_start.submit_examples()
    samples.load_once()
    assert "Sample" not in client.get("/").text
    assert (search.search("zeppelin")[:1], lessons.pinned(), Survey.objects.count()) == ([], [], 0)
    assert (Evidence.objects.count(), User.objects.filter(is_active=False).count()) == (0, 0)

    assert "Load the sample history" in client.get("/reviews/imports/").text
    client.post("/reviews/imports/change", {"samples": "load"})
    assert Origin.objects.get().reviews.count() == 7


@pytest.mark.slow
@pytest.mark.parametrize("path", samples.shipped(), ids=lambda path: path.name)
def test_a_shipped_bundle_passes_every_check_and_says_who_wrote_it(path):
    origin = add(path.read_bytes())[0]
    assert all(review.is_model_written for review in origin.reviews.all())


@pytest.mark.skipif(connection.vendor != "postgresql", reason="is about PostgreSQL's planner")
def test_an_import_is_drawn_with_true_statistics_though_its_tables_were_last_seen_empty():
    content = samples.shipped()[0].read_bytes()
    bundles.remove(add(content, is_sample=True)[0])
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")  # As autovacuum would.
        add(content)
        cursor.execute("SELECT reltuples FROM pg_class WHERE relname = %s", [Evidence._meta.db_table])
        assert cursor.fetchone()[0] == Evidence.objects.count() > 0


def test_the_sample_history_is_twenty_reviews_from_real_gpus_and_keeps_its_rejections():
    samples.load()
    reviews = Review.objects.all()
    assert len(reviews) >= 20
    assert {review.provenance.split(" · ")[1] for review in reviews} == {"NVIDIA H100 80GB HBM3", "NVIDIA H200"}
    assert {review.state for review in reviews} == {"accepted", "rejected"}
    assert all(Decision.objects.values_list("conclusion", flat=True))
    causes = set(Rejection.objects.exclude(concluded_by=None).values_list("cause", flat=True))
    assert causes >= {"small_speedup", "small_share", "shape_not_served", "overlapped", "guard", "wrong"}


def test_a_bundle_that_the_release_wrote_is_imported_under_the_digest_that_the_release_gave_it():
    with (kept.FOLDER / "8bdc8ad.bundle.gz").open("rb") as stream:
        origin, _ = bundles.add(files.read(stream))
    assert origin.digest == "479cf856adf136352113ae713790d31d8e498626792480b539e48fce161ef2e2"
