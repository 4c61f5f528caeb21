"""The changes that replace a whole decode step of Qwen3 in vLLM, and the means to tune and compare their kernels.

`source/` has the kernels that the models share. Each model's folder has its manifest, and its tiles for each card.
"""

import json
from pathlib import Path
from typing import Any

from kernels import operators
from kernels.manifest import MANIFEST
from kernels.patches import parse_any_manifest
from kernels.submission import Submission, from_texts
from kernels.targets import TARGETS, Target

FOLDER = Path(__file__).parent
TILES = "tiles.json"


def folder_of(target: Target) -> Path:
    return FOLDER / target.model.label.lower()


def targets() -> list[str]:
    plain = [each for each in TARGETS.values() if each.seats_in_vllm and not each.engine_flags]
    return [each.name for each in plain if folder_of(each).is_dir()]


def card_of(target: Target) -> str:
    return target.hardware.kind.upper()


def read_tiles(target: Target) -> dict[str, Any]:
    tiles: dict[str, Any] = json.loads((folder_of(target) / TILES).read_text())
    return tiles


def change_for(target: Target) -> Submission:
    """Return the change as it is submitted: with a claim on this target, and with only the tiles of its card."""
    text = (folder_of(target) / MANIFEST).read_text()
    manifest, tiles, card = parse_any_manifest(text), read_tiles(target), card_of(target)
    files = {MANIFEST: text.replace(manifest.claim.target, target.name)}
    files[TILES] = json.dumps({card: tiles.get(card, next(iter(tiles.values())))}, indent=1)
    for name in ("streaming.py", "tiles.py", *(part.entry.partition(":")[0] for part in manifest.parts)):
        path = FOLDER / "source" / name
        files[name] = (path if path.exists() else operators.examples(path.stem)["tuned"] / "kernel.py").read_text()
    return from_texts(files.items())
