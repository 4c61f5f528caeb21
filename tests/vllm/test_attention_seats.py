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
from runner.export.wheel import package_of
from tests.vllm.pytorch_kernels import stand_in

pytestmark = pytest.mark.filterwarnings("ignore:The .* kernel falls back")

DIMS = {"tokens": 4, "requests": 4, "q_heads": 4, "kv_heads": 2, "head_dim": 8, "block_size": 16, "context": 40}
SCALE, STOCK = 0.3, 9.0
KERNELS = """
from kernels.operators import contract

def attention(*arguments, out):
    out.copy_(contract("attention").plain(*arguments))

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

    def install(*names, target="qwen3-8b-vllm-h100"):
        kernels = tuple(stand_in(name, KERNELS, takes_out=name == "attention") for name in names)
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

    def seated(*names, target="qwen3-8b-vllm-h100", length=VLLM_CONTEXT, graphs="PIECEWISE", field="causal", **layer):
        seats, adapter = install(*names, target=target)
        backend = SimpleNamespace(FlashAttentionMetadata=make_dataclass("FlashAttentionMetadata", [field]))
        monkeypatch.setitem(sys.modules, "vllm.v1.attention.backends.flash_attn", backend)
        plain = {"attn_type": "decoder", "kv_cache_dtype": "auto", "sliding_window": (-1, -1), "scale": SCALE}
        plain |= {"sinks": None, "alibi_slopes": None, "logits_soft_cap": 0}
        impl = of_vllm("FlashAttentionImpl", **plain | layer)
        impl.forward = lambda layer, q, k, v, cache, batch, output: output.fill_(STOCK)
        impl.do_kv_cache_update = lambda layer, k, v, cache, slots: None
        config = SimpleNamespace(
            compilation_config=SimpleNamespace(
                static_forward_context={"0": of_vllm("Attention", impl=impl, head_size=8, head_size_v=8)},
                cudagraph_mode=SimpleNamespace(mixed_mode=lambda: SimpleNamespace(name=graphs)),
            ),
            parallel_config=SimpleNamespace(decode_context_parallel_size=1, prefill_context_parallel_size=1),
            model_config=SimpleNamespace(max_model_len=length),
        )
        return impl, seats, adapter.seat(SimpleNamespace(vllm_config=config), seats)

    return seated


def joined(k_cache, v_cache):
    return torch.cat([k_cache, v_cache], -1).transpose(1, 2)


def attend(impl, values, **changes):
    """What the layer wrote for a batch that is followed by two rows of padding, and what is right."""
    contract, case = operators.contract("attention"), Case("any", DIMS, "float32", values)
    arguments = q, k_cache, v_cache, table, starts, lengths, _ = contract.arguments(
        case, contract.inputs(case, 0, "cpu")
    )
    batch = {"num_actual_tokens": len(q), "max_query_len": int(starts.diff().max()), "causal": True}
    batch |= {"query_start_loc": starts, "seq_lens": lengths, "block_table": table}
    padded, output = torch.cat([q, q[:2]]), torch.zeros(len(q) + 2, *q.shape[1:])
    impl.forward(None, padded, None, None, joined(k_cache, v_cache), SimpleNamespace(**batch | changes), output=output)
    return output[: len(q)], contract.plain(*arguments)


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
