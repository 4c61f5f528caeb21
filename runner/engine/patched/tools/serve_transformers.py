"""Runs `transformers serve` with /start_profile and /stop_profile added: `serve_transformers.py FOLDER ...`."""

import sys
from typing import Any

import torch
from transformers.cli.serving import server
from transformers.cli.transformers import main


def with_a_profiler(*arguments: Any, **options: Any) -> Any:
    app, running = build_server(*arguments, **options), list[Any]()

    async def start() -> None:
        # The model runs in a thread of its own.
        everywhere = torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
        running.append(torch.profiler.profile(experimental_config=everywhere))
        running[-1].start()

    async def stop() -> None:
        running[-1].stop()
        running.pop().export_chrome_trace(f"{folder}/server.trace.json")

    app.post("/start_profile")(start)
    app.post("/stop_profile")(stop)
    return app


if __name__ == "__main__":
    folder, sys.argv[1] = sys.argv[1], "serve"
    build_server, server.build_server = server.build_server, with_a_profiler
    main()
