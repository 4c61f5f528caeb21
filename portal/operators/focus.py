"""Selects the targets, articles and rejections that bear on what somebody is working on."""

import re
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from kernels import operators
from kernels.spec import Spec
from kernels.targets import Target
from knowledge import catalog
from knowledge.catalog import Article
from portal.rejections import lessons, queries
from portal.rejections.lessons import Lesson
from portal.rejections.models import Cause, Rejection

# A rejection from elsewhere names its GPU and model in free text. These read the same to Python and PostgreSQL.
_GPUS = {
    "hopper": "hopper|g?h[128]00|h20|sm_?90",
    "ampere": "ampere|a[18]00|a[134]0|rtx ?30[0-9]0|sm_?8[06]",
    "ada": "ada|l40?|l20|rtx ?40[0-9]0|sm_?89",
    "blackwell": "blackwell|g?b[123]00|rtx ?50[0-9]0|sm_?1[02][0-9]",
    "cdna3": "cdna ?3|mi ?3(00|25)|gfx942",
}
_MODELS = {
    "qwen3": "qwen ?3(?![._][56]|.next|.*(moe|a[0-9]+b))",
    "qwen3-moe": "qwen ?3(?![._][56]|.next).*(moe|a[0-9]+b)",
    "qwen3-5": "qwen ?3([._][56]|.next)",
    "llama": "llama",
    "gemma": "gemma",
    "deepseek-v3": "deepseek.?(v3|r1)",
    "gpt-oss": "gpt.?oss",
}
"""These also match the `model_type` of a target's model."""


@dataclass(frozen=True)
class Focus:
    """A focus is an operator, a model and a kind of hardware. An empty part matches any."""

    operator: str = ""
    model: str = ""
    hardware: str = ""

    @property
    def specs(self) -> list[Spec]:
        return [operators.spec(name) for name in operators.names() if self.operator in ("", name)]

    @property
    def names(self) -> list[str]:
        """The operators, and those of their fusions that have no page of their own."""
        fusions = (name for name, parts in operators.fusions().items() if self.operator in ("", *parts))
        return [*(spec.name for spec in self.specs), *fusions]

    @property
    def label(self) -> str:
        model, hardware = catalog.MODELS.get(self.model), catalog.HARDWARE.get(self.hardware)
        parts = [self.operator or "kernels", model and f"for {model}", hardware and f"on {hardware}"]
        return " ".join(filter(None, parts))

    @property
    def _gpu_pattern(self) -> str:
        return f"(^|[^a-z0-9]|[0-9]x)({_GPUS[self.hardware]})([^0-9]|$)"

    def includes(self, target: Target) -> bool:
        return (
            (not self.model or bool(re.search(_MODELS[self.model], target.model.family)))
            and (not self.hardware or bool(re.search(self._gpu_pattern, target.hardware.architectures[0])))
            and any(spec.served(target) for spec in self.specs)
        )

    def is_named_by(self, article: Article) -> bool:
        return self.operator in article.operators or self.model in article.models or self.hardware in article.hardware

    def is_excluded_by(self, article: Article) -> bool:
        pairs = ((self.operator, article.operators), (self.model, article.models), (self.hardware, article.hardware))
        return any(part and listed and part not in listed for part, listed in pairs)

    def rejections(self, targets: list[Target]) -> QuerySet[Rejection]:
        """Select the rejections in this focus, given the targets that it includes."""
        found = queries.about(self.operator)
        if not (self.model or self.hardware):
            return found
        elsewhere = Q(revision=None)
        if self.model:
            elsewhere &= Q(model__iregex=_MODELS[self.model])
        if self.hardware:
            elsewhere &= Q(hardware__iregex=self._gpu_pattern)
        return found.filter(elsewhere | Q(revision__target_name__in=[target.name for target in targets]))

    def standing_rejections(self, targets: list[Target]) -> QuerySet[Rejection]:
        """Select those of them in which an idea was tried, and that have not been set aside."""
        return self.rejections(targets).filter(stands=True).exclude(cause=Cause.OUT_OF_SCOPE)

    def lessons(self, targets: list[Target]) -> list[Lesson]:
        """Return all of the operator's lessons or, without an operator, those learnt on this model and hardware."""
        if self.operator:
            return lessons.pinned(self.operator)
        return lessons.among(self.rejections(targets)) if self.model or self.hardware else []
