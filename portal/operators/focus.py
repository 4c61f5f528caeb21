"""Selects the targets, articles and rejections that bear on what somebody is working on."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django.db.models import Q, QuerySet

from kernels import operators
from kernels.spec import Spec
from kernels.targets import Target
from knowledge import catalog, hardware, models
from knowledge.catalog import Article
from portal.rejections import lessons, queries
from portal.rejections.lessons import Lesson
from portal.rejections.models import Cause, Rejection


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
        model, gpu = catalog.MODELS.get(self.model), catalog.HARDWARE.get(self.hardware)
        parts = [self.operator or "kernels", model and f"for {model}", gpu and f"on {gpu}"]
        return " ".join(filter(None, parts))

    @property
    def as_filters(self) -> str:
        """The query string that narrows a search to this focus."""
        model, gpu = catalog.MODELS.get(self.model), catalog.HARDWARE.get(self.hardware)
        filters = {"operator": self.operator, "model": model, "hardware": gpu}
        return urlencode({name: value for name, value in filters.items() if value})

    def _has_model(self, text: str) -> bool:
        return not self.model or models.family_of(text) == catalog.MODELS[self.model]

    def _has_hardware(self, text: str) -> bool:
        return not self.hardware or hardware.key_of(catalog.HARDWARE[self.hardware]) in hardware.filed_under(text)

    def includes(self, target: Target) -> bool:
        return (
            self._has_model(target.model.family)
            and self._has_hardware(target.hardware.architectures[0])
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
        recorded = found.filter(revision=None).values_list("pk", "model", "hardware")
        elsewhere = [pk for pk, model, gpu in recorded if self._has_model(model) and self._has_hardware(gpu)]
        return found.filter(Q(pk__in=elsewhere) | Q(revision__target_name__in=[target.name for target in targets]))

    def standing_rejections(self, targets: list[Target]) -> QuerySet[Rejection]:
        """Select those of them in which an idea was tried, and that have not been set aside."""
        return self.rejections(targets).filter(stands=True).exclude(cause=Cause.OUT_OF_SCOPE)

    def lessons(self, targets: list[Target]) -> list[Lesson]:
        """Return all of the operator's lessons or, without an operator, those learnt on this model and hardware."""
        if self.operator:
            return lessons.pinned(self.operator)
        return lessons.among(self.rejections(targets)) if self.model or self.hardware else []
