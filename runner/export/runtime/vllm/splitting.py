"""Changes where vLLM splits its compiled graph, so that the cache write lies in one piece with what comes before it."""

from typing import Any

_CACHE_WRITE = "vllm::unified_kv_cache_update"


def keep_cache_write_in_graph(config: Any) -> None:
    """Do what vLLM asks for before its own fusion of RoPE with the cache write. Attention is still split off."""
    if _CACHE_WRITE in (splitting_ops := config.compilation_config.splitting_ops or []):
        splitting_ops.remove(_CACHE_WRITE)
