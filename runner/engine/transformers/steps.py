"""Runs the model on each batch that transformers' engine has prepared, and notes the logit of each sampled token.

This module and `batching` use private names of the engine, which is why transformers is pinned.
"""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from transformers import TopPLogitsWarper
from transformers.generation.continuous_batching import model_runner

from kernels.traffic import table_width
from runner.engine.transformers.torch_flash import Decoding
from runner.system.patching import replaced

# On a GPU, Inductor in torch 2.11 fails to generate top-p's cumulative sum over a vocabulary.
TopPLogitsWarper.__call__ = torch.compiler.disable(TopPLogitsWarper.__call__)


class StepRunner(model_runner.ModelRunner):  # type: ignore[misc]
    """Runs each step. Decode steps replay a CUDA graph for each batch size and table width.

    Other steps are not padded. They replay a graph if one was captured for their very sizes, and else run eagerly.
    """

    def __init__(self, ranks: int, **options: Any) -> None:
        io, cache = options["inputs_and_outputs"], options["cache"]
        super().__init__(**options | {"return_logprobs": False})  # Their row of the output holds the logits instead.
        self._ranks = ranks
        for tensor in (*cache.key_cache, *cache.value_cache):
            tensor.normal_()  # Padding reads block 0, and must not bring a NaN to the sampler.
        self.least_context = 0
        """This widens the block table, so that a graph can be captured before any request is that long."""
        self.captures_prefill = False
        self.graph: tuple[int, ...] | None = None
        """The latest step's sizes, if it was a graph."""
        for pair in getattr(io, "io_pairs", ()):
            pair.device_io._get_graph_key = lambda: self.graph

    def maybe_pad_inputs(self, num_q_tokens: int, max_kv_read: int, use_decode_fast_path: bool) -> tuple[int, int]:
        self.pad_inputs = use_decode_fast_path and self.use_cuda_graph_decode
        padded: tuple[int, int] = super().maybe_pad_inputs(num_q_tokens, max_kv_read, use_decode_fast_path)
        return padded

    def compute_batch(self, model: object, batch_data: dict[str, Any]) -> None:
        io, data = self.inputs_and_outputs, batch_data
        if (table := data["block_table"]) is not None:
            host = io.io_pairs[io.current_pair].host_io if self.use_cuda_graph_decode else io
            width = table_width(max(self.least_context, *host.max_seqlen_k.values()))
            data["block_table"] = table[:, :, :width]
            self.graph = (table.shape[1], width) if self.use_cuda_graph_decode else None
        else:
            lengths = (len(data["read_index"][0]), len(data["cu_seq_lens_q"]), data["input_ids"].shape[1])
            self.graph = (*lengths, data["max_seqlen_q"], data["max_seqlen_k"])
            self.use_cuda_graph_varlen = self.use_cuda_graph_decode and (self.captures_prefill or bool(io.get_graph()))
            self.graph = self.graph if self.use_cuda_graph_varlen else None
        super().compute_batch(model, batch_data)

    def _capture_graph(self, *args: Any) -> None:
        """Capture a graph, with the pass before the capture allocating outside the graphs' pool.

        Whatever it keeps, such as an ablation's result or a kernel's table, would otherwise lie in an earlier graph's
        scratch memory, and be overwritten at that graph's next replay.
        """
        with replaced(model_runner, "mem_pool_ctx", nullcontext):
            super()._capture_graph(*args)

    def _forward_process_and_sample(
        self, model: Any, data: dict[str, Any], carry_over: Tensor, earlier: Tensor, outputs: Tensor
    ) -> None:
        kept: list[Tensor] = []

        def forward(**batch: Any) -> Any:
            output = model(**batch, decoding=Decoding(batch))
            if self._ranks > 1:  # In place of the all-gather. Every rank's part of the LM head has the same weights.
                output.logits = output.logits.repeat(1, 1, self._ranks)
            kept.append(output.logits[0])
            return output

        super()._forward_process_and_sample(forward, data, carry_over, earlier, outputs)
        tokens = outputs[0, : len(kept[0]), None].long()
        outputs[1, : len(tokens)].copy_(kept[0].gather(1, tokens)[:, 0].float().view(torch.int32))
