"""The worker extension of a plain server. It is copied beside the runner's probe, and runs in vLLM's environment.

Importing the probe draws the seeded weights. Nothing here runs while requests are timed.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import_module("headroom_probe")
_choices: list[Any] = []


class Worker:
    vllm_config: Any

    def watch_routers(self) -> None:
        """Keep the experts that each router chooses from now on, in the steps that are too long for a CUDA graph."""
        for layer in self.vllm_config.compilation_config.static_forward_context.values():
            if router := getattr(layer, "router", None):
                router._compute_routing = partial(_watched, router._compute_routing)

    def take_choices(self) -> list[list[list[int]]]:
        """Return the experts by layer and token."""
        taken = [each.tolist() for each in _choices]
        _choices.clear()
        return taken


def _watched(route: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    weights, experts = route(*args, **kwargs)
    _choices.append(experts.clone())
    return weights, experts
