from torch import Tensor

from kernels.baseline import Engine


def run(engine: Engine, k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> None:
    """A padding slot is -1, so it lands in the last slot of the cache."""
    k_cache.flatten(0, 1)[slots] = k
    v_cache.flatten(0, 1)[slots] = v
