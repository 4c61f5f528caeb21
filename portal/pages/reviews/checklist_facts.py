"""Words the facts of a submission and its target that stand beside the checklist's points."""

from portal.jobs.queries import Progress
from portal.reviews.models import Revision


def facts(revision: Revision, progress: Progress) -> dict[str, str]:
    """Return a sentence for each name that a point's `shows` can hold."""
    envelope, claim, target = revision.manifest.envelope, revision.manifest.claim, revision.served_target
    declared = envelope.model_dump(mode="json", exclude_defaults=True)
    limits = [
        f"{dim} {key.replace('_', ' ')} {size}"
        for dim, bounds in declared.get("dims", {}).items()
        for key, size in bounds.items()
    ]
    limits += [f"{name} = {only:g}" for name, only in envelope.scalars.items()]
    variants = [f"{switch} = {str(value).lower()}" for switch, value in declared.get("variants", {}).items()]
    promises = {
        "dims": f"It declares {', '.join(limits) or 'no size limits'}.",
        "layouts": f"It declares {', '.join(envelope.layouts)}.",
        "hardware": f"It declares {', '.join(envelope.hardware)}.",
        "dtypes": f"It declares {', '.join(envelope.dtypes)}. The target serves {target.dtype}.",
        "variants": f"It declares {', '.join(variants) or 'the usual variant'}, for {target.model.label}.",
        "fallback": f"It declares a fallback: {envelope.fallback}" if envelope.fallback else "It declares no fallback.",
    }
    if target.takes_patches:
        promises = dict.fromkeys(promises, "A patch declares no envelope, so read this from its diff.")
    return promises | {
        "target": progress.baseline.sentence,
        "hypothesis": f"The hypothesis: {claim.hypothesis}",
        "margin": f"This {claim.kind} must lie above {progress.required_gain:.4g}×.",
        "explanation": progress.comparison.explanation,
    }
