"""Describes an operator's arguments and domain as plain data, for programs that write kernels."""

import json
from dataclasses import dataclass
from typing import Any

from django.urls import reverse

from kernels import operators
from kernels.spec import Spec
from kernels.targets import Target
from kernels.variants import Variants
from portal.operators import reference
from portal.operators.examples import starting_points


@dataclass(frozen=True)
class Description:
    spec: Spec
    all_targets: list[Target]

    @property
    def parts(self) -> list[str]:
        return list(operators.fusions().get(self.spec.name, ()))

    @property
    def arguments(self) -> list[dict[str, Any]]:
        spec = self.spec
        return [
            {
                "name": name,
                "dims": spec.tensors.get(name),
                "dtype": spec.own_dtypes.get(name),
                "is_written": name in spec.outputs,
                "may_be_overwritten": name in spec.mutable,
            }
            for name in spec.arguments
        ]

    @property
    def domain(self) -> dict[str, Any]:
        spec, counts = self.spec, self.spec.size_domain.counts
        sizes = {
            dim: {"max": max(axis.most, axis.largest), "multiple_of": axis.step, "divided_by": spec.multiples.get(dim)}
            for dim, axis in spec.axes.items()
        }
        sizes |= {dim: {"max": most, "multiple_of": 1, "divided_by": None} for dim, most in counts.items()}
        files = (operators.folder(name) / "domain.json" for name in self.parts or [spec.name])
        values = [json.loads(file.read_text(encoding="utf-8")) for file in files if file.exists()]
        scalars = {name: list(tried) for name, tried in spec.scalars.items()}
        for name, ends in (pair for each in values for pair in each["scalars"].items() if pair[0] in spec.arguments):
            scalars[name] = [*scalars.get(name, ()), *ends]
        return {
            "sizes": {dim: each | {"may_be_limited": dim in spec.limitable} for dim, each in sizes.items()},
            "scalars": {name: sorted(set(tried)) for name, tried in scalars.items()},
            "magnitudes": [name for name in spec.arguments if any(name in each["inputs"] for each in values)],
            "distributions": values[0]["distributions"] if values else [],
            "features": list(spec.features),
            "variants": {name: Variants.model_fields[name].default for name in spec.variants},
        }

    @property
    def targets(self) -> list[str]:
        return [target.name for target in self.all_targets if self.spec.served(target)]

    @property
    def served(self) -> list[dict[str, Any]]:
        return [
            {
                "target": target.name,
                "dtype": target.dtype,
                "seat": shape.seat,
                "dims": shape.dims,
                "scalars": shape.scalars,
                "variants": self.spec.switches(shape, target),
                "calls": shape.calls,
            }
            for target in self.all_targets
            for shape in self.spec.served(target)
        ]

    @property
    def reference(self) -> dict[str, str]:
        return {path: code for name in self.parts or [self.spec.name] for path, code in reference.source(name).items()}

    @property
    def examples(self) -> list[str]:
        return [] if self.parts else list(starting_points(self.spec.name))

    def get_absolute_url(self) -> str:
        return reverse("operator", args=[self.spec.name])
