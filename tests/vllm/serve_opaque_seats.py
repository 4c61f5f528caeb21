"""`python serve_opaque_seats.py MODEL RESULT`, in vLLM's environment with the head's wheel on the path."""

import json
import sys
from importlib import import_module
from pathlib import Path

from vllm import LLM, SamplingParams

PROMPTS = [{"prompt_token_ids": list(range(start, start + length))} for start, length in ((3, 5), (40, 19), (90, 2))]


def main(model, result):
    options = {"dtype": "float32", "kv_cache_memory_bytes": 2**26, "max_model_len": 256}
    llm = LLM(model, enforce_eager=True, skip_tokenizer_init=True, **options)
    plugin = import_module("head_tiny_vllm_cpu.vllm.plugin")

    def serve(*requests):
        settings = [SamplingParams(**{"max_tokens": 4, "detokenize": False} | each) for each in requests]
        before = plugin.SEATS.calls.copy()
        outputs = [each.outputs[0] for each in llm.generate(PROMPTS[: len(requests)], settings, use_tqdm=False)]
        return {
            "tokens": [each.token_ids for each in outputs],
            "logprobs": [
                {token: it.logprob for token, it in step.items()} for o in outputs for step in o.logprobs or ()
            ],
            "calls": plugin.SEATS.calls - before,
        }

    greedy, plain = [{"temperature": 0, "logprobs": 20}] * 3, {"temperature": 0.5, "top_k": 7, "top_p": 0.25}
    plugin.SEATS.is_open = False
    found = {"stock": serve(*greedy)}
    plugin.SEATS.is_open = True
    found |= {
        "greedy": serve(*greedy),
        "sampled": serve(plain | {"max_tokens": 2}, {"temperature": 1.5, "top_k": 30}, plain | {"top_p": 0.75}),
        "unfiltered": serve({"temperature": 2.0}),
        "with logprobs": serve(plain | {"logprobs": 20, "max_tokens": 1}),
        "seed": serve(plain | {"seed": 1}),
        "penalty": serve(plain | {"presence_penalty": 1.0}),
        "bias": serve(plain | {"logit_bias": {5: 1.0}}),
        "min_p": serve(plain | {"min_p": 0.1}),
        "allowed tokens": serve(plain | {"allowed_token_ids": [5, 6]}),
        "afterwards": serve(plain),
    }
    found["unseated"] = plugin.UNSEATED
    Path(result).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
