"""Attention's seats, from a head's wheel. vLLM's FlashAttention needs a GPU, so its layer and batch are imitated."""

import sys
from dataclasses import make_dataclass, replace
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch

from kernels import operators
from kernels.cases import Case
from kernels.heads import Head
from kernels.targets import TARGETS, VLLM_CONTEXT
from kernels.variants import Variants
from runner.export.wheel import package_of
from tests.vllm.pytorch_kernels import stand_in

pytestmark = pytest.mark.filterwarnings("ignore:The .* kernel falls back")

DIMS = {"tokens": 4, "requests": 4, "q_heads": 4, "kv_heads": 2, "head_dim": 8, "block_size": 16, "context": 40}
SCALE, STOCK = 0.3, 9.0
TAKE_OUT = ("attention", "attention_fp8")
KERNELS = """
from kernels.operators import contract

def attention(*arguments, out):
    out.copy_(contract("attention").plain(*arguments))

def attention_fp8(*arguments, out):
    out.copy_(contract("attention_fp8").plain(*arguments))

attention_extended = contract("attention_extended").plain
attention_decode = contract("attention_decode").plain
kv_cache_append = contract("kv_cache_append").plain
rope = contract("rope").plain
"""


def of_vllm(name, **attributes):
    thing = type(name, (), {"__module__": "vllm.imitated"})()
    vars(thing).update(attributes)
    return thing


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Gives a head's seats, and its module for attention."""

    def install(*names, target="qwen3-8b-vllm-h100", code=KERNELS, **promises):
        code += "".join(f"{name.replace('+', '_')} = contract({name!r}).plain\n" for name in names if "+" in name)
        kernels = tuple(stand_in(name, code, takes_out=name in TAKE_OUT, **promises) for name in names)
        package_of(Head(target=replace(TARGETS[target], name="seats"), number=1, kernels=kernels)).install(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        seats = import_module("head_seats.dispatch").Seats(import_module("head_seats.head").KERNELS)
        return seats, import_module("head_seats.vllm.attention")

    yield install
    for name in [name for name in sys.modules if name.startswith("head_seats")]:
        del sys.modules[name]


@pytest.fixture
def seated(install, monkeypatch):
    """Gives a layer's backend, the seats and their report."""

    def seated(
        *names, target="qwen3-8b-vllm-h100", length=2**13, graphs="PIECEWISE", field="causal", backend="Flash",
        kernel=(), scales=(1.0, 1.0, 1.0), **layer,
    ):  # fmt: skip
        seats, adapter = install(*names, target=target, **dict(kernel))
        module = SimpleNamespace(**{f"{backend}AttentionMetadata": make_dataclass("Metadata", [field])})
        monkeypatch.setitem(sys.modules, f"vllm.v1.attention.backends.{backend.lower()}_attn", module)
        plain = {"attn_type": "decoder", "kv_cache_dtype": "auto", "sliding_window": (-1, -1), "scale": SCALE}
        plain |= {"sinks": None, "alibi_slopes": None, "logits_soft_cap": 0}
        impl = of_vllm(f"{backend}AttentionImpl", **plain | layer)
        impl.layer = of_vllm("Attention", impl=impl, head_size=8, head_size_v=8, dtype=torch.float32, query_quant=True)
        impl.layer.kv_sharing_target_layer_name = None
        impl.layer._q_scale, impl.layer._k_scale, impl.layer._v_scale = map(torch.tensor, scales)
        impl.forward = lambda layer, q, k, v, cache, batch, output: output.fill_(STOCK)
        impl.written = []
        impl.do_kv_cache_update = lambda layer, k, v, cache, slots: impl.written.append(slots)
        config = SimpleNamespace(
            compilation_config=SimpleNamespace(
                static_forward_context={"0": impl.layer},
                cudagraph_mode=SimpleNamespace(mixed_mode=lambda: SimpleNamespace(name=graphs)),
            ),
            parallel_config=SimpleNamespace(decode_context_parallel_size=1, prefill_context_parallel_size=1),
            model_config=SimpleNamespace(max_model_len=length),
        )
        return impl, seats, adapter.seat(SimpleNamespace(vllm_config=config), seats)

    return seated


def joined(k_cache, v_cache):
    return torch.cat([k_cache, v_cache], -1).transpose(1, 2)


def attend(impl, values, right=None, **changes):
    """What the layer wrote for a batch that is followed by two rows of padding, and what is right."""
    contract, case = operators.contract("attention"), Case("any", DIMS, "float32", values)
    arguments = q, k_cache, v_cache, table, starts, lengths, _ = contract.arguments(
        case, contract.inputs(case, 0, "cpu")
    )
    batch = {"num_actual_tokens": len(q), "max_query_len": int(starts.diff().max()), "causal": True}
    batch |= {"query_start_loc": starts, "seq_lens": lengths, "block_table": table}
    padded, output = torch.cat([q, q[:2]]), torch.zeros(len(q) + 2, *q.shape[1:])
    impl.forward(None, padded, None, None, joined(k_cache, v_cache), SimpleNamespace(**batch | changes), output=output)
    return output[: len(q)], (right or contract.plain)(*arguments)


DECODE, MIXED = "padding requests and rows", "a prompt among padding requests"


@pytest.mark.parametrize(
    ("head", "values", "taker"),
    [
        (("attention", "attention_decode"), DECODE, "attention_decode"),
        (("attention", "attention_decode"), MIXED, "attention"),
        (("attention_decode", "attention"), DECODE, "attention"),
    ],
)
def test_a_batch_goes_to_the_latest_kernel_that_takes_it(seated, head, values, taker):
    impl, seats, report = seated(*head)
    torch.testing.assert_close(*attend(impl, values))
    assert (seats.calls, report) == ({taker: 1}, dict.fromkeys(head, ""))


@pytest.mark.parametrize(
    ("name", "values", "changes"),
    [
        ("attention_decode", MIXED, {}),
        ("attention", DECODE, {"use_cascade": True}),
        ("attention", DECODE, {"causal": False}),
        ("attention", DECODE, {"sliding_window": (7, 0)}),
        ("attention", DECODE, {"rswa_prefix_lens": torch.ones(4)}),
    ],
)
def test_other_batches_stay_with_vllm(seated, name, values, changes):
    impl, seats, _ = seated(name)
    assert (attend(impl, values, **changes)[0] == STOCK).all()
    assert not seats.calls


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"target": "qwen3-8b-h100"}, "another engine"),
        ({"length": VLLM_CONTEXT + 1}, f"checked up to {VLLM_CONTEXT}"),
        ({"graphs": "FULL"}, "one graph for prompts and decoding"),
        ({"field": "a_new_mask"}, "does not know"),
        ({"kv_cache_dtype": "fp8"}, "quantised"),
        ({"sliding_window": (127, 0)}, "sliding window"),
        ({"sinks": torch.zeros(4)}, "sinks"),
        ({"logits_soft_cap": 50.0}, "cap their scores"),
    ],
)
def test_a_server_that_the_contract_does_not_cover_is_left_alone(seated, setting, reason):
    impl, _, report = seated("attention_decode", **setting)
    assert reason in report["attention_decode"]
    assert (attend(impl, DECODE)[0] == STOCK).all()


SINKS = torch.nn.Parameter(torch.tensor([1.0, -2, 4, 0]))
FEATURES = {
    "window": ({"sliding_window": (6, 0)}, (7, 0.0, None), "sliding window"),
    "soft_cap": ({"logits_soft_cap": 2}, (0, 2.0, None), "cap their scores"),
    "sinks": ({"sinks": SINKS}, (0, 0.0, SINKS), "sinks"),
}


def extended(*features):
    return lambda *arguments: operators.contract("attention_extended").plain(*arguments, *features)


@pytest.mark.parametrize("backend", ["Flash", "Triton"])
@pytest.mark.parametrize("feature", FEATURES)
def test_a_layers_features_reach_a_kernel_that_lacks_only_the_others(seated, feature, backend):
    layer, arguments, _ = FEATURES[feature]
    others = tuple(FEATURES.keys() - {feature})
    impl, _, _ = seated("attention_extended", backend=backend, kernel={"without": others}, **layer)
    torch.testing.assert_close(*attend(impl, MIXED, extended(*arguments), sliding_window=impl.sliding_window))


@pytest.mark.parametrize("feature", FEATURES)
def test_a_kernel_is_never_given_a_feature_that_it_goes_without(seated, feature):
    layer, arguments, reason = FEATURES[feature]
    impl, seats, report = seated("attention_extended", kernel={"without": (feature,)}, **layer)
    assert reason in report["attention_extended"]
    assert (attend(impl, MIXED)[0] == STOCK).all()
    contract, case = operators.contract("attention"), Case("any", DIMS, "float32")
    batch = contract.arguments(case, contract.inputs(case, 0, "cpu"))
    with torch.no_grad():
        assert not seats.takes("attention_extended", *batch, *arguments)
        assert seats.takes("attention_extended", *batch, 0, 0.0, None)


@pytest.mark.parametrize(("window", "is_seated"), [((6, 0), True), ((7, 0), False), ((-1, -1), False)])
def test_a_kernel_for_one_window_is_seated_in_the_layers_with_that_window(seated, window, is_seated):
    variants = Variants(sliding_window=7)
    code = KERNELS.replace('contract("attention")', 'contract("attention", Variants(sliding_window=7))')
    kernel = {"variants": variants, "code": f"from kernels.variants import Variants\n{code}"}
    impl, _, report = seated("attention", kernel=kernel, sliding_window=window)
    got, expected = attend(impl, MIXED, extended(7, 0.0, None))
    torch.testing.assert_close(got, expected if is_seated else torch.full_like(got, STOCK))
    assert report == {"attention": "" if is_seated else "the layers have no sliding window of 7"}


def test_an_fp8_cache_of_bytes_is_read_as_codes_with_the_layers_scales(seated):
    contract, case = operators.contract("attention_fp8"), Case("any", DIMS, "float32", MIXED)
    given = contract.inputs(case, 0, "cpu")
    scales = [given[name].item() for name in ("q_scale", "k_scale", "v_scale")]
    impl, _, _ = seated("attention_fp8", kv_cache_dtype="fp8", scales=scales)
    cache = joined(*(given[name].view(torch.uint8) for name in ("k_cache", "v_cache")))
    batch = SimpleNamespace(num_actual_tokens=4, causal=True, query_start_loc=given["cu_seqlens_q"], **given)
    output = impl.forward(impl.layer, given["q"], None, None, cache, batch, output=torch.zeros(given["q"].shape))
    torch.testing.assert_close(output, contract.plain(*contract.arguments(case, given)))


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({}, "not FP8"),
        ({"kv_cache_dtype": "fp8_e5m2"}, "not FP8 e4m3"),
        ({"kv_cache_dtype": "fp8", "scales": [[1.0, 2.0]] * 3}, "a scale for each head"),
        ({"kv_cache_dtype": "fp8", "backend": "Triton", "chunk_lookback": 1}, "in chunks"),
        ({"kv_cache_dtype": "fp8", "backend": "Flex"}, "vLLM runs FlexAttentionImpl"),
    ],
)
def test_other_caches_and_backends_get_no_fp8_kernel(seated, setting, reason):
    assert reason in seated("attention_fp8", **setting)[2]["attention_fp8"]


def test_keys_and_values_are_written_into_vllms_own_cache(seated):
    impl, _, _ = seated("kv_cache_append")
    cache, (k, v) = joined(*torch.zeros(2, 3, 16, 2, 8)), torch.randn(2, 4, 2, 8)
    impl.do_kv_cache_update(None, k, v, cache, torch.tensor([33, -1, 5]))
    assert cache[2, :, 1].equal(torch.cat([k[0], v[0]], -1))
    assert cache[0, :, 5].equal(torch.cat([k[2], v[2]], -1))
    assert cache.count_nonzero() == 4 * k[0].numel()


@pytest.mark.parametrize(("target", "takes"), [("qwen3-8b-vllm-h100", True), ("qwen3-8b-h100", False)])
def test_only_a_kernel_that_met_it_gets_cos_sin_in_the_models_dtype(install, target, takes):
    seats, _ = install("rope", target=target)
    call = *torch.ones(2, 1, 2, 8, dtype=torch.bfloat16), torch.tensor([0])
    assert seats.takes("rope", *call, torch.ones(4, 8))
    assert seats.takes("rope", *call, torch.ones(4, 8, dtype=torch.bfloat16)) is takes


WITH_MIXED, WITH_DECODE = "kv_cache_append+attention", "kv_cache_append+attention_decode"


def write_and_attend(impl, values):
    """Call the layer as vLLM does. Return its output and its cache, and those of attention after the write."""
    contract, case = operators.contract(WITH_MIXED), Case("any", DIMS, "float32", values)
    q, k, v, k_cache, v_cache, slots, table, starts, lengths, _ = contract.arguments(
        case, contract.inputs(case, 0, "cpu")
    )
    batch = {"num_actual_tokens": len(q), "max_query_len": int(starts.diff().max()), "causal": True}
    batch |= {"query_start_loc": starts, "seq_lens": lengths, "block_table": table[:, :3], "slot_mapping": slots}
    cache, output = joined(k_cache, v_cache), torch.zeros(len(q) + 2, *q.shape[1:])
    padded = [torch.cat([each, each[:2]]) for each in (q, k, v)]
    impl.do_kv_cache_update(None, *padded[1:], cache, slots)
    impl.forward(None, *padded, cache, SimpleNamespace(**batch), output=output)
    operators.contract("kv_cache_append").plain(k, v, k_cache, v_cache, slots)
    right = operators.contract("attention").plain(q, k_cache, v_cache, table, starts, lengths, SCALE)
    return (output[: len(q)], cache), (right, joined(k_cache, v_cache))


@pytest.mark.parametrize(
    ("head", "values", "calls"),
    [
        ((WITH_MIXED, WITH_DECODE), DECODE, [WITH_DECODE]),
        ((WITH_MIXED, WITH_DECODE), MIXED, [WITH_MIXED]),
        ((WITH_DECODE, "attention", "kv_cache_append"), DECODE, [WITH_DECODE]),
        ((WITH_DECODE, "attention", "kv_cache_append"), MIXED, ["kv_cache_append", "attention"]),
    ],
)
def test_the_write_goes_with_attention_or_else_comes_just_before_it(seated, head, values, calls):
    impl, seats, report = seated(*head)
    torch.testing.assert_close(*write_and_attend(impl, values))
    assert (seats.calls, report, impl.written) == (dict.fromkeys(calls, 1), dict.fromkeys(head, ""), [])


def test_vllm_writes_once_and_attends_where_no_fusion_takes_the_batch(seated):
    impl, seats, _ = seated(WITH_DECODE)
    (output, _), _ = write_and_attend(impl, MIXED)
    assert (len(impl.written), set(output.flatten().tolist()), seats.calls) == (1, {STOCK}, {})


def test_the_write_is_fused_on_one_side_only_and_the_later_kernel_has_it(seated):
    assert "accepted later fuses the cache write" in seated(WITH_DECODE, "rope+kv_cache_append")[2][WITH_DECODE]


@pytest.mark.parametrize(("promise", "shift"), [({"layouts": ("contiguous",)}, 0), ({"aligned": True}, 1)])
def test_a_cache_that_the_envelope_leaves_out_is_written_by_vllm(seated, promise, shift):
    impl, seats, _ = seated("kv_cache_append", kernel=promise)
    cache = torch.zeros(3 * 2 * 16 * 16 + shift)[shift:].view(3, 2, 16, 16)
    impl.do_kv_cache_update(None, *torch.randn(2, 3, 2, 8), cache, torch.tensor([33, -1, 5]))
    assert (seats.calls, len(impl.written), cache.count_nonzero()) == ({}, 1, 0)


def test_a_contiguous_kernel_reads_copies_of_vllms_caches(seated):
    strict = KERNELS.replace("out):\n", "out):\n    assert all(each.is_contiguous() for each in arguments[:3])\n", 1)
    impl, seats, _ = seated("attention", kernel={"layouts": ("contiguous",), "code": strict})
    torch.testing.assert_close(*attend(impl, MIXED))
    assert seats.calls == {"attention": 1}
