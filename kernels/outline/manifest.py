"""Writes the manifest of a new submission, with the narrowest layout that its target can serve."""

import textwrap
from collections.abc import Sequence

from kernels.envelope import LAYOUTS, Envelope
from kernels.envelope_text import as_toml, assignments
from kernels.manifest import ManifestError, parse_manifest
from kernels.spec import Spec
from kernels.targets import TARGETS, Target

_CLAIM = """\
# hypothesis = "Why the model will be served faster."
# evidence = "The profile or the survey that the two figures come from."
# share = 0.05         # The operator's share of the time.
# local_speedup = 1.5  # How much faster this kernel is than the engine's own.
# risks = "What could go wrong."
# falsifier = "The cheapest observation that would show the hypothesis to be wrong."
"""


def manifest_text(
    spec: Spec,
    target: Target,
    *,
    title: str,
    language: str,
    entry: str,
    packages: Sequence[str],
    hardware: list[str],
    names_target: bool,
) -> str:
    """Return a manifest that the target accepts, or raise ManifestError."""
    if not (served := spec.served(target)):
        serving = ", ".join(name for name, other in TARGETS.items() if spec.served(other)) or "another model"
        raise ManifestError({"--target": f"{target.name} never calls {spec.name}. Choose {serving}"})
    top = assignments({"title": title[:200], "operator": spec.name, "language": language, "entry": entry})
    source = ["", "[source]", *assignments({"packages": list(packages)})] if packages else []
    start = textwrap.indent(f'[claim]\ntarget = "{target.name}"\n', "" if names_target else "# ")
    claim = f"# The checks need no claim. Timing needs all of it, and so does a portal.\n{start}{_CLAIM}"
    for widest in range(len(LAYOUTS)):
        envelope = Envelope.model_validate(
            {
                "dtypes": [target.dtype, *["float16"] * target.hardware.is_gpu],  # The interpreter lacks bfloat16.
                "layouts": LAYOUTS[: widest + 1],
                "hardware": [target.hardware.architectures[0], *hardware],
                "variants": spec.switches(served[0], target),
            }
        )
        text = "\n".join([*top, *source, "", as_toml(envelope), claim])
        try:
            parse_manifest(text, needs_claim=False).check_serves(target)
        except ManifestError as error:
            if "envelope.layouts" not in error.problems:
                raise
        else:
            break
    return text
