import pytest

from kernels import operators
from scripts.record_domains import FILE, described
from tests.people import program


def test_the_list_has_every_operator_and_fusion_with_its_signature():
    listed = program().get("operators?limit=200").json()
    assert [each["name"] for each in listed["results"]] == [*operators.names(), *operators.fusions()]
    for each in listed["results"]:
        assert all(argument["name"] in each["signature"] for argument in each["arguments"]), each["name"]
        assert each["domain"]["sizes"]["tokens"]["may_be_limited"]


def test_an_operator_has_its_domain_its_reference_and_the_served_calls():
    found = program().get("operators/rms_norm").json()
    assert found["signature"] == "rms_norm(x[..., H], weight[H], eps) -> y"
    assert [(each["name"], each["dims"]) for each in found["arguments"]] == [
        ("x", ["tokens", "hidden"]),
        ("weight", ["hidden"]),
        ("eps", None),
    ]
    domain = found["domain"]
    assert (domain["sizes"]["hidden"]["max"], domain["variants"]) == (32768, {"one_plus_weight": False})
    assert (domain["scalars"]["eps"][0], domain["scalars"]["eps"][-1]) == (1e-30, 1)
    calls = [each["dims"] for each in found["served"] if each["target"] == "qwen3-8b-vllm-h100"]
    assert {"tokens": 8, "hidden": 4096} in calls
    assert "def reference" in "".join(found["reference"].values())


@pytest.mark.parametrize(
    "name", ["add_rms_norm+quantize_fp8", "add_rms_norm%2Bquantize_fp8", "Add_RMS_Norm+quantize_fp8"]
)
def test_a_fusion_names_its_parts(name):
    found = program().get(f"operators/{name}").json()
    assert (found["parts"], bool(found["targets"])) == (["add_rms_norm", "quantize_fp8"], True)


def test_an_unknown_operator_is_not_found():
    assert program().get("operators/layer_norm").json()["code"] == "not_found"


@pytest.mark.parametrize("name", operators.files(FILE))
def test_a_shipped_domain_is_its_contracts(name):
    assert (operators.folder(name) / FILE).read_text() == described(name), "Run python -m scripts.record_domains"
