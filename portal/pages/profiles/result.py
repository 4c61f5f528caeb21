"""Gathers what the page of a profile that has been read shows."""

from dataclasses import dataclass
from typing import Any

from portal.operators import shares
from portal.pages.profiles.forms import AssignForm
from portal.profiles.claims import ClaimStart, Leads
from portal.profiles.models import Assignment, Profile
from portal.reviews.heads import current_head
from portal.targets.queries import all_targets
from runner.profiles import naming
from runner.profiles.assessment import Assessment
from runner.results.breakdown import KernelTime

_KERNELS_SHOWN = 200


@dataclass(frozen=True)
class ListedKernel:
    place: int
    kernel: KernelTime
    fraction: float
    assignment: Assignment | None
    is_ticked: bool

    @property
    def group(self) -> str:
        if self.assignment:
            return "assigned"
        return "matched" if all(map(naming.is_operator, self.kernel.us_by_operator)) else "unmatched"


@dataclass(frozen=True)
class KernelGroup:
    key: str
    title: str
    kernels: list[ListedKernel]

    @property
    def shown(self) -> list[ListedKernel]:
        return self.kernels if self.key == "assigned" else self.kernels[:_KERNELS_SHOWN]

    @property
    def is_open(self) -> bool:
        return self.key != "matched" or any(each.is_ticked for each in self.kernels)


def context(profile: Profile, form: AssignForm) -> dict[str, Any]:
    assessment = profile.assess()
    leads = Leads(assessment, profile.target)
    return {
        "assessment": assessment,
        "leads": leads,
        "surveyed": _with_surveyed_share(leads),
        "is_target_open": profile.target in all_targets(),
        "groups": _groups(profile, assessment, form["kernels"].value() or []),
        "form": form,
    }


def _with_surveyed_share(leads: Leads) -> ClaimStart | None:
    """Offer the share that the target's survey measured, where the best claim has none."""
    if not (best := leads.best) or best.is_family or (start := best.starts[0]).figures.share:
        return None
    found = shares.on([current_head(start.target)], start.figures.operator)
    if not found or not 0 < round(found[0].row.share.value, 4) < 1:
        return None
    return start.with_share(found[0].row.share.value, f"the survey of {found[0].head.name}")


def _groups(profile: Profile, assessment: Assessment, ticked: list[str]) -> list[KernelGroup]:
    assignments = {each.kernel: each for each in profile.assignments.select_related("by")}
    total = assessment.breakdown.working_us or 1
    listed = [
        ListedKernel(place, kernel, kernel.working_us / total, assignments.get(place), str(place) in ticked)
        for place, kernel in enumerate(assessment.breakdown.kernels)
    ]
    listed.sort(key=lambda each: -each.fraction)
    titles = {"assigned": "Assigned by a person", "unmatched": "Unmatched", "matched": "Matched by Headroom"}
    groups = (KernelGroup(key, title, [each for each in listed if each.group == key]) for key, title in titles.items())
    return [group for group in groups if group.kernels]
