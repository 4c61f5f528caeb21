"""Words the facts of a submission and its target that stand beside the checklist's points."""

from collections.abc import Mapping

from kernels.envelope import Envelope
from kernels.targets import Target
from portal.jobs.queries import Progress
from portal.reviews.models import Revision


def facts(revision: Revision, progress: Progress) -> dict[str, str]:
    """Return a sentence for each name that a point's `shows` can hold."""
    manifest, claim, target = revision.manifest, revision.manifest.claim, revision.served_target
    promises = _promises(manifest.envelope, target)
    if manifest.is_change:
        by_operator = {part.operator: _promises(part.envelope, target) for part in manifest.parts}
        promises = {key: _for_each({name: each[key] for name, each in by_operator.items()}) for key in promises}
    if target.takes_patches:
        promises = dict.fromkeys(promises, "A patch declares no envelope, so read this from its diff.")
    return promises | {
        "target": progress.baseline.sentence,
        "hypothesis": f"The hypothesis: {claim.hypothesis}",
        "margin": f"This {claim.kind} must lie above {progress.required_gain:.4g}×.",
        "explanation": progress.comparison.explanation,
    }


def _for_each(sentences: Mapping[str, str]) -> str:
    if len(alike := set(sentences.values())) == 1:
        return f"For every kernel: {alike.pop()}"
    return " ".join(f"For {operator}: {sentence}" for operator, sentence in sentences.items())


def _promises(envelope: Envelope, target: Target) -> dict[str, str]:
    declared = envelope.model_dump(mode="json", exclude_defaults=True)
    limits = [
        f"{dim} {key.replace('_', ' ')} {size}"
        for dim, bounds in declared.get("dims", {}).items()
        for key, size in bounds.items()
    ]
    limits += [f"{name} = {only:g}" for name, only in envelope.scalars.items()]
    variants = [f"{switch} = {str(value).lower()}" for switch, value in declared.get("variants", {}).items()]
    return {
        "dims": f"It declares {', '.join(limits) or 'no size limits'}.",
        "layouts": f"It declares {', '.join(envelope.layouts)}.",
        "hardware": f"It declares {', '.join(envelope.hardware)}.",
        "dtypes": f"It declares {', '.join(envelope.dtypes)}. The target serves {target.dtype}.",
        "variants": f"It declares {', '.join(variants) or 'the usual variant'}, for {target.model.label}.",
        "fallback": f"It declares a fallback: {envelope.fallback}" if envelope.fallback else "It declares no fallback.",
    }
