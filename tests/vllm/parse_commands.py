"""Run by vLLM's Python: gives the commands on stdin to its own parsers, which exit on any that they refuse."""

import json
import sys

from vllm import platforms
from vllm.platforms.cpu import CpuPlatform

if platforms.current_platform.is_unspecified():  # A build for a GPU, where there is none.
    platforms.current_platform = CpuPlatform()

from vllm.benchmarks.serve import add_cli_args
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser

serve, bench = FlexibleArgumentParser(), FlexibleArgumentParser(allow_abbrev=False)
ServeSubcommand().subparser_init(serve.add_subparsers())
add_cli_args(bench)
found = []
for _, *words in json.load(sys.stdin):
    parsed = serve.parse_args(words) if words[0] == "serve" else bench.parse_args(words[2:])
    found.append({key: value for key, value in vars(parsed).items() if isinstance(value, int | float | str)})
print(json.dumps(found))
