from typing import Any

from kernels.baseline import Engine


def run(engine: Engine, *args: Any) -> Any:
    return engine.fp8.block_product(*args)
