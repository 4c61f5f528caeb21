"""Leads from a profile's figures to the claim form, on a target that calls the operator."""

from dataclasses import dataclass, replace
from functools import cached_property

from django.urls import reverse
from django.utils.http import urlencode

from kernels import operators
from kernels.targets import Target
from portal.targets.queries import all_targets
from runner.profiles import naming
from runner.profiles.assessment import Assessment, ClaimFigures
from runner.results.breakdown import OperatorShare


@dataclass(frozen=True)
class ClaimStart:
    figures: ClaimFigures
    target: Target

    @property
    def url(self) -> str:
        query = {name: str(value) for name, value in vars(self.figures).items() if value}
        return f"{reverse('file-claim')}?{urlencode(query | {'target': self.target.name})}"

    def with_share(self, share: float, source: str) -> "ClaimStart":
        evidence = f"{self.figures.evidence} f is from {source}."
        return replace(self, figures=replace(self.figures, share=round(share, 4), evidence=evidence))


@dataclass(frozen=True)
class Lead:
    """A row of a profile, with a claim on its operator or, for a family, on each operator that it may be."""

    row: OperatorShare
    starts: list[ClaimStart]

    @property
    def is_family(self) -> bool:
        return not naming.is_operator(self.row.operator)


@dataclass(frozen=True)
class Leads:
    assessment: Assessment
    target_name: str

    @cached_property
    def all(self) -> list[Lead]:
        return [Lead(row, self._starts(row)) for row in self.assessment.rows]

    @property
    def best(self) -> Lead | None:
        """The most promising operator or, if there is none, the most promising family that offers a claim."""
        return min((lead for lead in self.all if lead.starts), key=lambda lead: lead.is_family, default=None)

    @cached_property
    def _targets(self) -> list[Target]:
        """The profile's own target comes first, then those on its GPU, then those on its kind of device."""
        device = self.assessment.breakdown.device.upper()

        def misfit(target: Target) -> tuple[bool, ...]:
            hardware = target.hardware
            is_other_kind = hardware.is_gpu == (device == "CPU")
            return target.name != self.target_name, target.takes_patches, is_other_kind, hardware.label not in device

        return sorted(all_targets().values(), key=misfit)

    def _starts(self, row: OperatorShare) -> list[ClaimStart]:
        is_operator = naming.is_operator(row.operator)
        specs = [operators.spec(name) for name in ([row.operator] if is_operator else naming.members(row.operator))]
        for target in self._targets:
            if called := [spec.name for spec in specs if spec.served(target)]:
                return [ClaimStart(self.assessment.claim(row, "" if is_operator else name), target) for name in called]
        return []
