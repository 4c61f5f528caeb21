"""Run by vLLM's own interpreter: `generate.py MODEL [eager | unpacked]` serves a batch, and prints JSON.

It compiles as on a GPU, unless it is eager.
"""

import json
import sys
from itertools import pairwise

import torch
from vllm import LLM, SamplingParams, TokensPrompt
from vllm.compilation.passes import pass_manager
from vllm.config import CompilationMode
from vllm.model_executor.layers.linear import LinearBase
from vllm.platforms import current_platform
from vllm.v1.attention.backends import cpu_attn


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


class TritonAttentionImpl(cpu_attn.CPUAttentionBackendImpl):
    """Plain attention over a cache that is laid out as on a GPU. The CPU's own kernels pack theirs."""

    __module__ = "vllm.imitated"

    def do_kv_cache_update(self, layer, key, value, cache, slots):
        print("CALLED vllms_cache_write", len(slots), flush=True)
        real, size = slots >= 0, cache.shape[2]
        cache[slots[real] // size, :, slots[real] % size] = torch.cat([key, value], -1)[: len(slots)][real]

    def forward(self, layer, query, key, value, cache, batch, output, **fused):
        starts = batch.query_start_loc.tolist() if batch else []
        for request, (first, end) in enumerate(pairwise(starts)):
            length = int(batch.seq_lens[request])
            blocks = batch.block_table[request, : -(-length // cache.shape[2])].long()
            k, v = cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length].chunk(2, -1)
            visible = torch.ones(end - first, length, dtype=torch.bool).tril(length - end + first)
            q = query[first:end].transpose(0, 1)
            o = torch.nn.functional.scaled_dot_product_attention(q, k, v, visible, scale=self.scale, enable_gqa=True)
            output[first:end] = o.transpose(0, 1)
        return output


if __name__ == "__main__":
    model, *how = sys.argv[1:]
    if "eager" not in how:
        compile_as_on_a_gpu()
    if "unpacked" in how:
        cpu_attn.CPUAttentionBackend.get_impl_cls = staticmethod(lambda: TritonAttentionImpl)
    options = {"kv_cache_memory_bytes": 2**26, "gpu_memory_utilization": 0.05, "enforce_eager": "eager" in how}
    llm = LLM(model, dtype="float32", skip_tokenizer_init=True, **options)
    print("SPLITS", *llm.llm_engine.vllm_config.compilation_config.splitting_ops, flush=True)
    print("SERVING", flush=True)
    prompts = [TokensPrompt(prompt_token_ids=list(range(start, start + 20))) for start in (1, 100)]
    outputs = llm.generate(prompts, SamplingParams(temperature=0, max_tokens=4, logprobs=0, detokenize=False))
    steps = [step for output in outputs for step in output.outputs[0].logprobs]
    print("RESULT", json.dumps([[token, each.logprob] for step in steps for token, each in step.items()]), flush=True)
