"""Defines the draft that each format is read into, and turns it into a submission."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import PurePosixPath
from string import Template

from kernels import submission as submissions
from kernels import target_file
from kernels.envelope import Limits
from kernels.imports.recordings import Opener
from kernels.manifest import MANIFEST, Manifest, ManifestError, build_manifest
from kernels.submission import Submission, SubmissionError
from kernels.targets import TARGETS, Target

ENTRY = "headroom_entry.py"
REFERENCE = "headroom_reference.py"
NOTES = "headroom_notes.txt"
DEFAULT_TARGET = "qwen3-8b-h100"
MOST_SIZES = 12


@dataclass(frozen=True, kw_only=True)
class Options:
    target: Target | None = None
    exact_sizes: bool = False
    own_operator: bool = False
    """Set to keep a definition's own reference even if it is one of Headroom's operators."""
    may_add_target: bool = False
    """Set if a target may be made for sizes that no built-in one calls."""
    opener: Opener = lambda path: None

    @property
    def target_or_default(self) -> Target:
        return self.target or TARGETS[DEFAULT_TARGET]


@dataclass(frozen=True, kw_only=True)
class Draft:
    origin: str
    """The project whose format it came in."""
    name: str
    kernel: str
    """The kernel, in words."""
    reference: str
    """The reference, in words."""
    language: str
    target: Target
    files: Sequence[tuple[str, str]]
    notes: Sequence[str] = ()
    """What the user should know about the import."""
    operator: str = ""
    """One of Headroom's operators, or empty for an operator of its own, which has `shapes`."""
    dtype: str = "float32"
    shapes: Sequence[Mapping[str, int]] = ()
    samples: bool = False
    limits: Mapping[str, Limits] = field(default_factory=dict)
    envelope: Mapping[str, object] = field(default_factory=dict)
    """Further keys of the envelope."""
    build: Mapping[str, object] = field(default_factory=dict)

    def submission(self) -> Submission:
        files = [*self.files, *[(NOTES, "".join(f"{note}\n" for note in self.notes))] * bool(self.notes)]
        if self.target != TARGETS.get(self.target.name):
            files.append((target_file.IN_SUBMISSION, target_file.text_of(self.target)))
        try:
            return submissions.from_texts([(MANIFEST, self.manifest().to_toml()), *files])
        except ManifestError as error:
            raise SubmissionError(f"This cannot be imported for {self.target.name}: {error}.") from None
        except UnicodeEncodeError:
            raise SubmissionError("The files hold text that is not valid Unicode.") from None

    def manifest(self) -> Manifest:
        """Build the manifest, or raise ManifestError if the target would not call the kernel."""
        words = re.findall(r"[a-z0-9]+", f"{self.origin.split()[0]} {self.name}".lower())
        functions = {"entry": f"{REFERENCE}:reference", "inputs": f"{REFERENCE}:inputs"}
        reference = {**functions, "shapes": self.shapes, **({"samples": True} if self.samples else {})}
        standard = self.operator or _line(self.reference)
        manifest = build_manifest(
            {
                "title": _line(f"{self.origin}: {self.name}"),
                "operator": self.operator or "_".join(words)[:64],
                "language": self.language,
                "entry": f"{ENTRY}:entry",
                "reference": None if self.operator else reference,
                **({"build": self.build} if self.build else {}),
                "envelope": {
                    "dtypes": [self.dtype],
                    "layouts": ["contiguous"],
                    "hardware": self.target.hardware.architectures[:1],
                    "dims": self.limits,
                    **self.envelope,
                },
                "claim": {
                    "kind": "refactor",
                    "target": self.target.name,
                    "hypothesis": f"{_line(self.kernel)} computes the same as {standard}.",
                    "evidence": f"Imported from the {self.origin} format, with no measurements.",
                    "risks": "The importer inferred the envelope. The author did not declare it.",
                    "falsifier": "A case inside the envelope where the two differ, or the kernel is slower.",
                },
            }
        )
        manifest.check_serves(self.target)
        return manifest


def adapter(template: str, **code: str) -> str:
    """Fill in an adapter's template. Each value is Python source, so pass users' text through `repr`."""
    text = (resources.files("kernels.imports") / "adapters" / f"{template}.py.in").read_text(encoding="utf-8")
    return Template(text).substitute(code)


def guards(limits: Mapping[str, Limits], values: Mapping[str, str]) -> str:
    """Write the lines of an entry that raise outside the limits. `values` has the expression for each size."""
    lines = []
    for size, limit in limits.items():
        if limit.one_of:
            test, rule = f"not in {limit.one_of!r}", " or ".join(map(str, limit.one_of))
        else:
            test, rule = f"% {limit.multiple_of}", f"a multiple of {limit.multiple_of}"
        lines += [f"\n    if {values[size]} {test}:", f"\n        raise ValueError({f'{size} must be {rule}'!r})"]
    return "".join(lines)


def size_names(names: Sequence[str]) -> list[str]:
    """Turn each name into a distinct one that a manifest allows."""
    taken = ["dtype"]  # The first parameter of `inputs`.
    for name in names:
        wanted = re.sub(r"^(?=\d|$)|[^a-z0-9_]", "_", name.lower())[:36]
        choices = (wanted, *(f"{wanted}_{number}" for number in range(2, len(names) + 2)))
        taken.append(next(choice for choice in choices if choice not in taken))
    return taken[1:]


def file_name(name: str, suffix: str) -> str:
    """Repair a name that a submission or an import cannot take.

    That is safe, since files are known by their content.
    """
    stem = PurePosixPath(name.replace("\\", "/")).stem
    return (re.sub(r"^-|[^\w-]", "_", stem, flags=re.ASCII) or "_")[: 100 - len(suffix)] + suffix


def only(names: Sequence[str], what: str, otherwise: str) -> str:
    if not names:
        raise SubmissionError(otherwise)
    if len(names) > 1:
        raise SubmissionError(f"Both {names[0]} and {names[1]} hold {what}. Import one at a time.")
    return names[0]


def _line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text[:200]).split())
