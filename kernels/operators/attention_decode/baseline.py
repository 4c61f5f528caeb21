from typing import Any

from torch import Tensor

from kernels.baseline import Engine


def run(
    engine: Engine, q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float
) -> Any:
    return engine.flash.decode(q, k_cache, v_cache, engine.pages, seq_lens, scale)
