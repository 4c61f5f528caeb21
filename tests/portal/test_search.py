import datetime
import json
import re
from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kernels import operators
from knowledge import catalog
from portal import workflow
from portal.search import fulltext, language, receivers
from portal.search.models import Document
from portal.search.queries import Filters, search
from tests.commands import command
from tests.kernels import example
from tests.portal.past_reviews import elsewhere, exported

QUERIES = Path(__file__).resolve().parents[3] / "shared" / "queries.md"


@pytest.fixture
def past(user, run, django_capture_on_commit_callbacks):
    """A few reviews and rejections beside the articles."""
    with django_capture_on_commit_callbacks(execute=True):
        workflow.submit(example("rms_norm/c-eps-outside-root"), user)
        run("numerics")
        for name in ("rms_norm/triton", "silu_mul/triton", "rope/triton", "lm_head/triton"):
            workflow.submit(example(name), user)
        elsewhere(
            user, "Persistent tiles", "qkv_projection", "The vendor library stayed ahead at every served shape.",
            cause="slower", rung="microbenchmark", hardware="sm_90", model="Qwen3-8B", dtype="bf16",
            date=datetime.date(2024, 3, 5),
        )  # fmt: skip
        elsewhere(user, "Wide loads", "silu_mul", "Twice as quick alone, with no served gain.", cause="small_share")
        elsewhere(user, "Unmasked tail", "topk", "It ended in an illegal memory access.", hardware="MI300X")
        elsewhere(user, "Scrambled", "topk", "Access to that memory is illegal.")


def titles(text, **filters):
    return [hit.document.title for hit in search(text, Filters(**filters))]


def first_three(text):
    return [hit.document for hit in search(text)[:3]]


def examples():
    rows = re.findall(r"^\| (`.+`.*) \| (.+) \|$", QUERIES.read_text(), re.MULTILINE)
    return [(typed, wanted) for cell, wanted in rows for typed in re.findall("`([^`]+)`", cell)]


def check_example(typed, wanted):
    found, asked = first_three(typed), set(language.words(wanted))
    if wanted.strip("`") in operators.names():
        assert any(wanted.strip("`") in each.operators for each in found)
    elif "hopper" in asked:
        assert found == first_three("Hopper")
        assert "hopper" in [each.key for each in found]
        assert all(" h100 " in each.words or " sm 90 " in each.words or " hopper " in each.words for each in found)
    elif "ceiling" in asked:
        assert "The ceiling" in [each.title for each in found]
        assert "Wide loads" in titles(typed, kind="rejection")[:3]
    elif "offsets" in asked:
        assert {"kv-cache", "attention", "rope"} & {each.key for each in found}
    elif "gemm" in asked:
        assert "Persistent tiles" in [each.title for each in found]
    elif "phrase" in asked:
        assert all(typed.strip('"') in each.words for each in found)
        assert found


@pytest.mark.skipif(not QUERIES.exists(), reason="the shared example queries are not here")
def test_the_shared_examples_find_their_subject_in_the_first_three(past, subtests):
    assert examples()
    for typed, wanted in examples():
        with subtests.test(typed):
            check_example(typed, wanted)


def test_every_spelling_of_an_operator_finds_its_article(past):
    for name in operators.names():
        spec = operators.spec(name)
        swapped = (name[:-3] + name[-2] + name[-3] + name[-1]).replace("gmem", "gemn")  # The field says gmem too.
        for typed in (name, name.replace("_", ""), name.replace("_", "-").upper(), spec.title, *spec.aliases, swapped):
            assert any(each.kind == "article" and name in each.operators for each in first_three(typed)), typed


def test_other_names_typos_and_questions_find_the_article(past):
    wanted = [
        ("LlamaRMSNorm", "rms-norm"),
        ("layernorm", "rms-norm"),
        ("rms nrom", "rms-norm"),
        ("rotory embeding", "rope"),
        ("apply_rotary_pos_emb", "rope"),
        ("swigul", "silu-mul"),
        ("GeGLU", "silu-mul"),
        ("FlashAttention-3", "attention"),
        ("pagd atention", "attention"),
        ("matmul", "gemm"),
        ("NCCL allreduce", "collectives"),
        ("fp8 quantization", "quantisation"),
        ("mixture of experts routing", "moe"),
        ("tempreature", "sampling"),
        ("Amdahl's law", "ceiling"),
        ("why didn't throughput improve after my speedup?", "ceiling"),
        ("microbenchmark wins, but end-to-end is unchanged", "ceiling"),
        ("is it worth optimizing this kernel", "ceiling"),
        ("yarn scaling", "rope"),
        ("slot_mapping padding", "kv-cache"),
        ("sm_100", "blackwell"),
        ("bank conflicts", "cuda-patterns"),
        ("how big a tolerance for bf16", "tolerances"),
        ("model outputs gibberish at long context", "rope"),
    ]
    assert [typed for typed, slug in wanted if slug not in [each.key for each in first_three(typed)]] == []


def test_a_new_article_is_indexed_at_the_next_start_and_a_removed_one_goes(past, monkeypatch):
    card = catalog.articles()["ceiling"].model_copy(
        update={"slug": "card", "title": "Hopper", "markdown": "# Hopper\n\nWhat an H100 has."}
    )
    kept = {slug: each for slug, each in catalog.articles().items() if slug != "moe"}
    monkeypatch.setattr(catalog, "articles", lambda: kept | {"card": card})
    receivers.catch_up()
    assert {titles(typed)[0] for typed in ("H100", "hopper", "sm90", "sm_90a")} == {"Hopper"}
    assert "Mixture of experts" not in titles("moe")


def test_another_vocabulary_rebuilds_the_index(past, monkeypatch):
    before = titles("rmsnorm epsilon")
    monkeypatch.setattr(language.lexicon(), "version", "next")
    receivers.catch_up()
    assert not Document.objects.exclude(version__startswith="next").exists()
    assert titles("rmsnorm epsilon") == before


def test_an_edited_or_deleted_document_leaves_nothing_in_the_index(user):
    rejection = elsewhere(user, "Zeugma")
    rejection.title = "Zigzag"
    rejection.save()
    assert fulltext.backend().document_counts(["zeugma", "zigzag"]) == {"zigzag": 1}
    rejection.delete()
    assert fulltext.backend().document_counts(["zeugma", "zigzag"]) == {}


@pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite's tables are rebuilt")
def test_the_index_is_mended_after_a_rebuilt_table_has_lost_its_triggers(user):
    with connection.cursor() as cursor:
        cursor.execute("DROP TRIGGER search_insert")
    elsewhere(user, "Zeugma")
    assert titles("zeugma") == []
    receivers.catch_up()
    elsewhere(user, "Zeugma again")
    assert sorted(titles("zeugma")) == ["Zeugma", "Zeugma again"]


def test_a_phrase_is_exact(past):
    assert titles('"illegal memory access"') == titles("“Illegal  memory access”") == ["Unmasked tail"]
    assert titles('"access memory illegal"') == titles('"illegl memory"') == []
    assert "Scrambled" in titles("illegal memory access")
    assert "Scrambled" in titles('"to that"')


def test_a_typo_is_corrected_to_a_word_that_somebody_wrote(past, client):
    assert titles("persistnet", kind="rejection") == ["Persistent tiles"]
    assert "as <b>persistent</b>" in client.get("/search/", {"q": "persistnet"}).text
    assert titles("zzzqqq") == []


@pytest.mark.parametrize(
    "query",
    [
        {"operator": "QKV projection"},
        {"hardware": "Hopper", "kind": "rejection"},
        {"model": "qwen3-8b", "kind": "rejection"},
        {"dtype": "bfloat16", "kind": "rejection"},
        {"cause": "slower"},
        {"rung": "microbenchmark"},
        {"since": "2024-03-05", "until": "2024-03-05"},
    ],
    ids=str,
)
def test_filters_in_the_url_narrow_the_page_and_its_export(past, client, query):
    for text in ("", "served shape"):
        page = client.get("/search/", query | {"q": text}).context["page"]
        assert [hit.document.title for hit in page if hit.document.kind != "article"] == ["Persistent tiles"]
        assert [row["title"] for row in exported(client, "/search/", q=text, **query)] == [
            hit.document.title for hit in page
        ]


def test_a_comment_is_found_as_its_review_and_stays_text(client, revision, user):
    for _ in range(2):
        workflow.comment(revision.review, user, "Try <script>swizzling</script> the banks.")
    [hit] = [hit for hit in search("swizzled") if hit.document.kind != "article"]
    assert (hit.document.kind, hit.document.title) == ("comment", revision.title)
    assert "&lt;script&gt;<mark>swizzling</mark>&lt;/script&gt;" in client.get("/search/?q=swizzle").text


def test_a_snippet_marks_another_spelling_far_into_the_text(user):
    elsewhere(
        user, "Long", "topk", "Filler words. " * 200 + "Then the Root-Mean-Square norm overflowed. " + "More. " * 99
    )
    [hit] = search("rmsnorm", Filters(kind="rejection"))
    assert [part.text for part in hit.snippet if part.is_match] == ["Root-Mean-Square norm"]
    assert sum(len(part.text) for part in hit.snippet) < 300


def test_a_claim_without_code_is_found(user):
    claim = example("rope/triton").manifest.claim
    workflow.file_claim(user, title="Zigzag pairs", operator="rope", claim=claim)
    assert titles("zigzag", hardware="h100") == ["Zigzag pairs"]


@pytest.mark.parametrize("url", ["/search/", "/rejections/"])
def test_no_text_is_an_error(past, client, url):
    odd = ["", "tl.dot(", "a AND", '"', "*", "%_\\", "\0", "NEAR(a b) OR -c:*", "'; --", "ſ ß ﷺ 漢字 🙂", "x" * 9000]
    odd += ["⑴ ½ ﾞ ͺ ŉ", '"⑴ ﾞ"', "a & !b | c <-> d:*", "1e5x 0x1F", "tags:x ^a {b}"]
    for text in [*odd, "a b c " * 3000, " ".join(f'"w{n}" word{n}' for n in range(500))]:
        assert client.get(url, {"q": text, "page": text}).status_code == 200
        assert client.get(url, {"operator": text, "model": text, "hardware": text}).status_code == 200


@pytest.mark.parametrize("url", ["/search/", "/rejections/", "/insights/"])
@pytest.mark.parametrize(
    "query", [{"since": "2024-13-45"}, {"until": "\0x"}, {"since": "2025-01-02", "until": "2025-01-01"}]
)
def test_a_bad_filter_is_explained(client, url, query):
    response = client.get(url, query)
    assert response.status_code == 400
    assert re.search("YYYY-MM-DD|Swap the dates", response.text)


@pytest.mark.parametrize(
    "url", ["/search/?q=rmsnorm", "/search/", "/rejections/", "/rejections/?q=numerics", "/", "/insights/"]
)
def test_more_results_take_no_more_queries(signed_in, user, run, url):
    def count():
        workflow.submit(example("rms_norm/c"), user)
        run()
        workflow.submit(example("rms_norm/c"), user)
        run("numerics")
        with CaptureQueriesContext(connection) as queries:
            assert signed_in.get(url).status_code == 200
        return len(queries)

    assert count() == count() == count()


def test_the_command_knows_only_articles_and_reviews(past):
    found = json.loads(command("search", "illegal", "memory", "--json"))
    assert {each["kind"] for each in found} == {"article", "review"}
    assert list(found[0]) == ["kind", "title", "url", "operators"]
    assert found[0]["operators"] == ["topk"]
