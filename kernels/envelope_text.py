"""Writes an envelope as TOML, and puts it into the text of a manifest."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kernels.envelope import Envelope
from kernels.manifest import ManifestError, parse_manifest

_TABLE_START = re.compile(r"^(?=[ \t]*\[[^\[\]\n]+\][ \t]*(?:#.*)?$)", re.MULTILINE)
_OF_THE_ENVELOPE = re.compile(r"\s*\[\s*envelope\s*[].]")


def assignments(table: Mapping[str, Any]) -> list[str]:
    """Write each key of a table as one line."""
    return [
        f"{key} = {{ {', '.join(assignments(value))} }}"
        if isinstance(value, dict)
        else f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in table.items()
    ]


def as_toml(envelope: Envelope) -> str:
    own = envelope.model_dump(mode="json", exclude_defaults=True)
    tables = {"envelope": own, **{f"envelope.{key}": own.pop(key) for key in ("dims", "variants") if key in own}}
    return "\n".join("\n".join([f"[{name}]", *assignments(table), ""]) for name, table in tables.items())


def with_envelope(text: str, envelope: Envelope) -> str:
    """Replace a manifest's envelope. The rest keeps its comments, unless the envelope has no tables of its own."""
    wanted = parse_manifest(text, needs_claim=False).model_copy(update={"envelope": envelope})
    parts = _TABLE_START.split(text)
    first = next((at for at, part in enumerate(parts) if _OF_THE_ENVELOPE.match(part)), len(parts))
    after = "".join(_comments_below(part) if _OF_THE_ENVELOPE.match(part) else part for part in parts[first:])
    edited = "".join(parts[:first]) + as_toml(envelope) + (after and f"\n{after}")
    with suppress(ManifestError):
        if parse_manifest(edited, needs_claim=False) == wanted:
            return edited
    return wanted.to_toml()


def _comments_below(table: str) -> str:
    """Return the comments after a table's last key, which are about what follows."""
    lines = table.splitlines(keepends=True)
    last = max(at for at, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#"))
    return "".join(lines[last + 1 :]).lstrip()
