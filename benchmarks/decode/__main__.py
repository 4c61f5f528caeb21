"""Write a target's change to a folder, for `headroom verify` or `headroom submit`.

python -m benchmarks.decode qwen3-8b-vllm-h100 FOLDER
"""

import argparse
from pathlib import Path

from benchmarks import decode
from kernels.targets import TARGETS

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("target", choices=decode.targets())
parser.add_argument("folder", type=Path)
options = parser.parse_args()
decode.change_for(TARGETS[options.target]).write(options.folder)
