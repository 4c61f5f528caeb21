"""Run by vLLM's own interpreter: `generate.py MODEL` serves two batches, compiled as on a GPU, and prints JSON."""

import json
import sys

from vllm import LLM, SamplingParams, TokensPrompt
from vllm.compilation.passes import pass_manager
from vllm.config import CompilationMode
from vllm.model_executor.layers.linear import LinearBase
from vllm.platforms import current_platform


def compile_as_on_a_gpu():
    platform = type(current_platform)
    update = platform.check_and_update_config

    def piecewise(config):
        update(config)
        compilation = config.compilation_config
        compilation.mode, compilation.ir_enable_torch_wrap = CompilationMode.VLLM_COMPILE, True
        compilation.compile_sizes, config.parallel_config.distributed_executor_backend = [], "uni"

    platform.check_and_update_config = staticmethod(piecewise)
    pass_manager.FixFunctionalizationPass.__call__ = lambda self, graph: None  # It names ops of the GPU's build.
    LinearBase._cpu_skip_gemm_dispatch = True  # The weights then stay as they are, and the products are torch's.


if __name__ == "__main__":
    compile_as_on_a_gpu()
    llm = LLM(
        sys.argv[1], dtype="float32", skip_tokenizer_init=True, kv_cache_memory_bytes=2**26, gpu_memory_utilization=0.05
    )
    print("SERVING", flush=True)
    prompts = [TokensPrompt(prompt_token_ids=list(range(start, start + 20))) for start in (1, 100)]
    outputs = llm.generate(prompts, SamplingParams(temperature=0, max_tokens=4, logprobs=0, detokenize=False))
    steps = [step for output in outputs for step in output.outputs[0].logprobs]
    print("RESULT", json.dumps([[token, each.logprob] for step in steps for token, each in step.items()]), flush=True)
