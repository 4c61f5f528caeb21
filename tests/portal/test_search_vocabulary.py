import pytest

from benchmarks import search_quality
from kernels import operators
from knowledge import catalog
from portal.bundles import field, samples
from portal.search import language, receivers, similar
from portal.search.queries import Filters, search
from tests.articles import team_folder
from tests.portal.past_reviews import elsewhere
from tests.portal.test_search import QUERIES, examples, first_three, titles


def test_the_fields_language_finds_the_samples_and_the_fields_rejections(db):
    samples.load()
    field.load()
    assert len(search_quality.missed([each for part in search_quality.QUERIES.values() for each in part])) <= 5
    assert {"SiLU and multiply in one early launch", "RMSNorm with short rows batched, launched early"} <= {
        title.removesuffix(" [imported]") for title in titles("PDL")[:5]
    }
    assert "one program per request" in " ".join(titles("bs=1 worse")[:3])
    assert all("marlin" in each.words for each in first_three("marlin"))
    for typed in ("vllm#6795", "https://github.com/vllm-project/vllm/pull/6795/files"):
        assert titles(typed)[0] == "Marlin's global reduction of partial sums in fp16"
    assert first_three("sglang reverted pdl")[0].rejection.outcome == "reverted"

    for typed, wanted in examples() if QUERIES.exists() else ():
        found, words = first_three(typed), language.words(wanted)
        rejections = [each.rejection for each in found if each.rejection]
        if wanted.startswith("`"):
            assert any(each.kind == "article" and wanted.strip("`") in each.operators for each in found), typed
        elif "article" in words:
            assert "hopper" in [each.key for each in found], typed
        elif "ceiling" in words:
            assert "ceiling" in [each.key for each in found]
            assert "small_share" in [each.cause for each in rejections]
        elif "offsets" in words:
            assert {"kv-cache", "attention", "rope"} & {each.key for each in found}
        elif "gemm" in words:
            assert "lm_head" in [each.operator for each in rejections if each.revision]

    claims = [
        ("silu_mul", "Overlap its start with the GEMM before it, by programmatic dependent launch", "early launch"),
        ("rms_norm", "Stage the row in smem, which saves the second read from HBM", "row in shared memory"),
        ("moe_grouped_gemm", "splitk for the experts at low batch, which has too few CTAs", "Split-K"),
        ("all_reduce", "remove the final barrier", "no barrier at its end"),
        ("rope", "", "RoPE at full bandwidth"),
    ]
    for operator, hypothesis, title in claims:
        assert title in similar.to_claim(operator, hypothesis)[0].rejection.title


def test_a_kernels_name_finds_what_names_it_and_then_its_subject(user):
    elsewhere(user, "Any 4-bit product", "w4a16_gemm")
    elsewhere(user, "A sum in half precision", "w4a16_gemm", "Marlin lost digits.")
    elsewhere(user, "Beating cuBLAS", "lm_head")
    elsewhere(user, "Wider tiles", "attention_decode")
    assert titles("gptq_marlin", kind="rejection") == ["A sum in half precision", "Any 4-bit product"]
    assert titles("machete", kind="rejection")
    assert titles("nvjet_tst_128x8_64x12_4x1_v_bz_TNT", kind="rejection")[0] == "Beating cuBLAS"
    assert titles("_fwd_grouped_kernel_stage1", kind="rejection")[0] == "Wider tiles"


def test_no_word_of_english_or_of_the_field_is_corrected(db):
    words = "worse marlin machete mergers hopped optimise neighbours spec nvjet sglang bs32 tp16 RDMA XFMR top pot"
    assert search(words).question.corrections == {}
    assert search("relu llvm cupy segfault megatron deepspeed pixtral sageattn kvbm").question.corrections == {}
    assert search("marlni tempreature").question.corrections == {"marlni": "marlin", "tempreature": "temperature"}


def test_no_spelling_is_claimed_by_two_names():
    specs = map(operators.spec, operators.names())
    for name, spellings in [*((each.name, each.aliases) for each in specs), *catalog.vocabulary().spellings.items()]:
        assert {language.canonical(each) for each in spellings} <= {language.canonical(name)}, name


def test_a_correction_is_said_and_can_be_undone(db, client):
    page = client.get("/rejections/", {"q": "rmsnrom"})
    assert "as <b>rmsnorm</b>" in page.text
    assert "?q=rmsnrom&amp;as_typed=1" in page.text
    assert not client.get("/search/?q=rmsnrom&as_typed=1").context["page"]
    assert client.get("/api/v1/search?q=rmsnrom").json()["corrections"] == {"rmsnrom": "rmsnorm"}
    assert client.get("/api/v1/search?q=rmsnrom&as_typed=true").json()["count"] == 0


@pytest.fixture
def team(tmp_path, monkeypatch):
    ours = """
        spellings: {PDL: [overlapped start], Zephyr: [ZPH]}
        narrower: {rope: [Zephyr]}
        hardware: {Hopper: [Rack 7]}
        models: {Kestrel: 'kes(trel)?-'}
    """
    monkeypatch.setenv("HEADROOM_KNOWLEDGE", str(team_folder(tmp_path, {"vocabulary.yaml": ours})))
    catalog.current.cache_clear()
    yield
    catalog.current.cache_clear()


def test_a_teams_catalog_adds_names_which_also_find_what_was_stored_before(user, request):
    elsewhere(user, "Overlapped starts in ZPH", "topk", hardware="rack-7", model="kes-2")
    request.getfixturevalue("team")
    receivers.catch_up()
    for typed in ("PDL", "zephyr", "rotary"):
        assert titles(typed, kind="rejection", hardware="Hopper", model="Kestrel") == ["Overlapped starts in ZPH"]


def test_spellings_of_hardware_and_of_a_model_filter_together(user, client):
    h100 = ["NVIDIA H100 80GB HBM3", "h100-sxm", "8xH100", "Hopper", "sm_90a"]
    for hardware in (*h100, "H20", "GeForce 4090", "Groq LPU", "A100 and H200"):
        elsewhere(user, hardware, hardware=hardware)
    qwen = ["Qwen/Qwen3-8B", "qwen3 8b", "Qwen3-8B-AWQ"]
    for model in (*qwen, "Qwen3-30B-A3B", "Qwen3.5-2B", "meta-llama/Meta-Llama-3.1-8B-Instruct", "Ours v2"):
        elsewhere(user, model, model=model)

    def found(**filters):
        return {hit.document.title for hit in search("", Filters(kind="rejection", **filters))}

    assert found(hardware="H100") == found(hardware="NVIDIA H100 PCIe") == set(h100)
    assert found(hardware="hopper") == {*h100, "H20", "A100 and H200"}
    assert found(hardware="H20") == {"H20", "Hopper", "sm_90a"}
    assert found(hardware="Ada") == found(hardware="rtx-4090") == {"GeForce 4090"}
    assert found(hardware="groq-lpu") == {"Groq LPU"}
    assert found(model="QWEN3_8B") == set(qwen)
    assert found(model="Qwen3") == {*qwen, "Qwen3-30B-A3B"}
    assert found(model="qwen3-moe") == {"Qwen3-30B-A3B"}
    assert found(model="Llama 3.1 8B") == found(model="llama") == {"meta-llama/Meta-Llama-3.1-8B-Instruct"}
    assert found(model="ours-v2") == {"Ours v2"}

    page = client.get("/rejections/", {"hardware": "h100-sxm", "model": "Qwen/qwen3-8b"}).text
    assert all(f'<option value="{each}" selected>' in page for each in ("H100", "Qwen3-8B"))
    assert all(f'<option value="{each}">' in page for each in ("Hopper", "RTX 4090", "Groq LPU", "Llama-3.1-8B"))
    assert not any(f'<option value="{each}"' in page for each in ("h100-sxm", "8xH100", "qwen3 8b", "V100"))


def test_what_the_form_does_not_know_is_recorded_and_kept(signed_in):
    typed = {"title": "Odd", "link": "https://example.org/1", "operator": "rope", "cause": "other", "conclusion": "No."}
    page = signed_in.get("/rejections/new/").text
    assert all(f'<option value="{each}">' in page for each in ("H800", "GB200", "MI355X", "Mixtral", "Qwen3-8B"))
    typed |= {"hardware": "H100", "hardware_other": "TPU v6e", "model": "Gemma"}
    assert '"TPU v6e" selected' in signed_in.post("/rejections/new/", typed | {"title": ""}).text
    signed_in.post("/rejections/new/", typed)
    assert titles("", hardware="tpu-v6e", model="gemma", kind="rejection") == ["Odd"]
