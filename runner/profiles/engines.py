"""Recognises the names that Headroom, vLLM and SGLang give to steps, and to the host's parts of a step."""

import re
from typing import Literal

from runner.results.breakdown import Part

HOST_PARTS: tuple[Part, ...] = ("metadata", "ingress", "retirement", "scheduling")
"""Where two of these parts are open at once, the one that is listed first gets the time."""

Step = Literal["prefill", "decode", "mixed"]
STEPS: tuple[Step, ...] = ("prefill", "decode", "mixed")

_FUNCTION = r"\.py\(\d+\): "
_HOST: dict[Part, str] = {
    "ingress": rf"^scheduler\.(recv_requests|process_input_requests)$"
    rf"|(scheduler|request_receiver){_FUNCTION}(recv_requests|process_input_requests)$"
    rf"|engine/core{_FUNCTION}(_handle_client_request|preprocess_add_request)$",
    "scheduling": r"^schedule: |^scheduler\.get_next_batch_to_run$"
    rf"|scheduler{_FUNCTION}(schedule|get_next_batch_to_run)$",
    "metadata": r"^(gpu_model_runner: preprocess|Preprocess)$"
    rf"|model_runner{_FUNCTION}(_update_states|_?prepare_inputs|_build_attention_metadata|_preprocess)$"
    rf"|gpu/model_runner{_FUNCTION}((finish|add|update)_requests|free_states|gather_batch_req_state|prepare_attn)$"
    rf"|model_states/\w+{_FUNCTION}prepare_(attn|inputs)$|_runner{_FUNCTION}(load_batch|replay_prepare)$"
    rf"|{_FUNCTION}init_forward_metadata\w*$|forward_batch_info{_FUNCTION}init_new$",
    "retirement": r"^(gpu_model_runner: bookkeep|Bookkeep|llm_engine step: process_outputs)$"
    rf"|^scheduler\.process_batch_result|model_runner{_FUNCTION}(_bookkeeping_sync|postprocess_sampled)$"
    rf"|scheduler{_FUNCTION}(update_from_output|process_batch_result)$|output_processor{_FUNCTION}process_outputs$",
}
_STEP: dict[Step, str] = {
    "prefill": r"^prefill$|^execute_(\d+_)?context_[1-9].*_generation_0|^step\[(EXTEND|SPLIT_PREFILL)"
    rf"|/model_runner{_FUNCTION}forward_(extend|split_prefill)$|/eager_runner{_FUNCTION}_execute_extend$"
    rf"|/(prefill|piecewise)_cuda_graph_runner{_FUNCTION}(execute|replay)$",
    "decode": r"^decode$|^execute_(\d+_)?context_0.*_generation_[1-9]"
    r"|^step\[(DECODE|TARGET_VERIFY|DRAFT_EXTEND|DLLM_EXTEND)"
    rf"|/model_runner{_FUNCTION}forward_decode$|/eager_runner{_FUNCTION}_execute_decode$"
    rf"|/(decode_)?cuda_graph_runner{_FUNCTION}(execute|replay)$",
    "mixed": r"^execute_(\d+_)?context_[1-9].*_generation_[1-9]|^step\[MIXED",
}


def host_part(name: str) -> Part | None:
    return next((part for part, pattern in _HOST.items() if name == part or re.search(pattern, name)), None)


def step(name: str) -> Step | None:
    return next((kind for kind, pattern in _STEP.items() if re.search(pattern, name)), None)
