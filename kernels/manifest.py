"""Parses `kernel.toml`, which gives a kernel's operator, its envelope, and the claim made for it."""

import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from kernels import operators, toml
from kernels.build_options import BuildOptions
from kernels.cases import Case
from kernels.custom_operator import Entry, Reference
from kernels.envelope import Envelope, Limits, Section, fold
from kernels.fixes import FixCase
from kernels.fusion import runs
from kernels.languages import LANGUAGES
from kernels.source import Source
from kernels.spec import Shape, Spec
from kernels.targets import NAME_PATTERN, TARGETS, VLLM_CONTEXT, Target

MANIFEST = "kernel.toml"
MAX_CHARACTERS = 2**20
_NAME_TAKEN = "{} has Headroom's own reference: remove [reference], or choose another name"
_MOST_PROBLEMS = 50

Prose = Annotated[str, Field(min_length=1, max_length=4000)]
Keyword = Annotated[str, BeforeValidator(fold)]


def _joined(value: object) -> object:
    """Normalise the name of a fusion, which may be written as a list or with + between its operators."""
    parts = value.split("+") if isinstance(value, str) else value
    return runs.name_of([str(fold(part)) for part in parts]) if isinstance(parts, list) else value


def _known_language(name: str) -> str:
    if name not in LANGUAGES:
        raise ValueError(f"should be one of {', '.join(LANGUAGES)}, not {name[:40]!r}")
    return name


class ManifestError(ValueError):
    """Holds a manifest's problems by dotted key. The key "" stands for the whole file."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        self.problems = {key[:200]: problem for key, problem in islice(problems.items(), _MOST_PROBLEMS)}
        super().__init__("; ".join(f"{key or MANIFEST}: {problem}" for key, problem in self.problems.items()))


class Claim(Section):
    kind: Annotated[Literal["speedup", "fix", "refactor"], BeforeValidator(fold)] = "speedup"
    target: Keyword
    hypothesis: Prose
    evidence: Prose
    share: float | None = Field(None, validate_default=True)
    local_speedup: float | None = Field(None, validate_default=True)
    risks: Prose
    falsifier: Prose

    @field_validator("target")
    @classmethod
    def _named_like_a_target(cls, name: str) -> str:
        """Check only the form of the name, since each portal has its own targets."""
        if not re.fullmatch(NAME_PATTERN, name):
            raise ValueError(f"{name!r} is not the name of a target, such as {next(iter(TARGETS))}")
        return name

    def find_target(self, targets: Mapping[str, Target]) -> Target:
        if self.target not in targets:
            raise ManifestError({"claim.target": f"{self.target!r} is not one of {', '.join(targets)}"})
        return targets[self.target]

    @field_validator("share", "local_speedup")
    @classmethod
    def _possible(cls, value: float | None, info: ValidationInfo) -> float | None:
        is_speedup = info.data.get("kind") == "speedup"
        if value is None:
            if is_speedup:
                raise ValueError("is required for a claim of a speedup")
        elif info.field_name == "share":
            if not 0 < value < 1:
                raise ValueError("must be a fraction above 0 and below 1, such as 0.13 for 13%")
        elif not (1 if is_speedup else 0) < value <= 1e6:
            raise ValueError("must be a ratio above 1 and at most a million, such as 2.5 for 2.5×")
        return value

    def required_gain(self, target: Target) -> float:
        """Return the gain to exceed.

        A speedup must clear the margin, while a fix or a refactor must only be no slower.
        """
        return 1 + target.margin if self.kind == "speedup" else 1 - target.slowdown_bound


class NoClaim(Claim):
    """Stands for a claim that is not written yet. It may name a target and a kind, which the checks read."""

    target: Keyword = ""
    hypothesis: str = ""
    evidence: str = ""
    share: None = None
    local_speedup: None = None
    risks: str = ""
    falsifier: str = ""


MISSING_CLAIM = (
    f"Timing needs a claim. Give {MANIFEST} a [claim] with target, hypothesis, evidence, share, local_speedup, risks "
    "and falsifier."
)


class Manifest(Section):
    title: str = Field(min_length=1, max_length=200)
    reference: Reference | None = None
    """The author's own reference, for an operator that Headroom does not ship."""
    operator: Annotated[str, BeforeValidator(_joined)]
    """The operator's name, or for a fusion the names of its operators, joined by +."""
    language: Annotated[Keyword, AfterValidator(_known_language)]
    entry: Entry
    source: Source = Source()
    build: BuildOptions | None = None
    envelope: Envelope
    claim: Claim
    case: FixCase | None = None
    """The call that a fix puts right."""

    @field_validator("operator")
    @classmethod
    def _known_operator(cls, name: str, info: ValidationInfo) -> str:
        if "reference" not in info.data:  # The table is malformed, which is reported already.
            return name
        if info.data["reference"] is None:
            if "+" in name and name not in operators.fusions():
                raise ValueError(operators.why_no_fusion(name))
            if not operators.is_known(name):
                raise ValueError(f"{name!r} is not one of {', '.join(operators.names())}, and has no [reference]")
        elif name in operators.names() and not operators.spec(name).name_was_free:
            raise ValueError(_NAME_TAKEN.format(name))
        elif not (name.isascii() and name.isidentifier() and len(name) <= 64):
            raise ValueError("must be at most 64 ASCII letters, digits and underscores")
        return name

    @model_validator(mode="after")
    def _check_against_operator(self) -> Self:
        for key, used, known in (
            ("envelope.dims", self.envelope.dims, self.spec.limitable),
            ("envelope.mutates", self.envelope.mutates, self.spec.mutable),
            ("envelope.scalars", self.envelope.scalars, ("eps",) * ("eps" in self.spec.scalars)),
            ("envelope.without", self.envelope.without, tuple(self.spec.features)),
        ):
            if unknown := [name for name in used if name not in known]:
                raise ManifestError({key: f"{self.operator} allows {', '.join(known) or 'none'}, not {unknown[0]!r}"})
        if not all(0 < value <= 1 for value in self.envelope.scalars.values()):
            raise ManifestError({"envelope.scalars": "must be above 0, and at most 1"})
        for count in self.spec.at_most:
            limits, usual = self.envelope.limits(count), self.spec.scalars[count][0]
            if limits != Limits(max=limits.max) or limits.max < usual:
                raise ManifestError({f"envelope.dims.{count}": f"may only have a max, of at least {usual}"})
        if self.envelope.takes_out and not self.spec.allows_out:
            raise ManifestError({"envelope.takes_out": f"is only for attention, and {self.operator} is given no out"})
        for switch in self.envelope.variants.model_dump(exclude_defaults=True):
            if switch not in self.spec.variants:
                raise ManifestError({f"envelope.variants.{switch}": f"is not a switch of {self.operator}"})
        return self

    @model_validator(mode="after")
    def _brings_a_possible_case(self) -> Self:
        if self.case is None:
            return self
        if self.claim.kind != "fix" or self.reference:
            raise ManifestError({"case": "is only for a claim of kind fix, on an operator that has a seat"})
        if problems := self.case.problems(self.spec):
            raise ManifestError({f"case.{key}": problem for key, problem in problems.items()})
        if not self.case.as_case(self.spec).is_inside(self.envelope):
            raise ManifestError({"case": "lies outside the envelope, so this kernel would not be given it"})
        return self

    @property
    def has_claim(self) -> bool:
        return not isinstance(self.claim, NoClaim)

    @property
    def is_editable_in_form(self) -> bool:
        """Return whether the submission form can express it, which has only the keys that every kernel can have."""
        envelope = self.envelope
        has_own_keys = (
            self.build or self.case or self.reference or envelope.takes_out or envelope.without or envelope.aligned
        )
        return self.source == Source() and not (has_own_keys or envelope.scalars) and self.operator in operators.names()

    @property
    def spec(self) -> Spec:
        return self.reference.spec(self.operator) if self.reference else operators.spec(self.operator)

    @property
    def parts(self) -> list["Manifest"]:
        """Return the manifest of each kernel. Only a change has several."""
        return [self]

    @property
    def is_change(self) -> bool:
        return len(self.parts) > 1

    @property
    def operators(self) -> list[str]:
        return [part.operator for part in self.parts]

    @property
    def entries(self) -> dict[str, str]:
        """Return the entry points that it names, by dotted key."""
        supplied = (
            {"reference.entry": self.reference.entry, "reference.inputs": self.reference.inputs}
            if self.reference
            else {}
        )
        return {"entry": self.entry, **supplied}

    def dtype_on(self, target: Target) -> str:
        """Return the dtype to judge in.

        No model calls an author's own operator, so that need not have the target's dtype.
        """
        dtypes = self.envelope.dtypes
        return dtypes[0] if self.reference and target.dtype not in dtypes else target.dtype

    def covered(self, target: Target) -> list[Shape]:
        """Return the target's calls that go to this kernel. The rest stay with the head."""
        dtype, shapes = self.dtype_on(target), self.spec.served_as(self.envelope.variants, target)
        calls = [(shape, Case("", shape.dims, dtype, scalars=shape.scalars)) for shape in shapes]
        return [shape for shape, case in calls if case.is_inside(self.envelope)]

    def check_serves(self, target: Target) -> None:
        """Raise ManifestError unless the target would call this kernel."""
        if target.takes_patches:
            raise ManifestError({"claim.target": f"{target.name} is served by {target.engine}, and takes only patches"})
        if self.reference and self.operator in operators.names() and target.seats_in_vllm:
            raise ManifestError({"operator": _NAME_TAKEN.format(self.operator)})
        if not self.spec.served(target):
            raise ManifestError({"claim.target": self._why_never_called(target)})
        architectures = target.hardware.architectures
        if not set(architectures) & set(self.envelope.hardware):
            raise ManifestError({"envelope.hardware": f"{target.name} needs {architectures[0]!r} listed"})
        if target.hardware.is_gpu and not LANGUAGES[self.language].on_gpu:
            raise ManifestError({"language": f"{self.language} is for CPU targets, and {target.name} runs on a GPU"})
        if not (target.hardware.is_gpu or LANGUAGES[self.language].on_cpu):
            raise ManifestError({"language": f"{self.language} is for GPU targets, and {target.name} runs on a CPU"})
        self._check_variants(target)
        if self.dtype_on(target) not in self.envelope.dtypes:
            raise ManifestError({"envelope.dtypes": f"{target.name} serves {target.dtype}, which is not listed"})
        if all(any(map(shape.scalars.get, self.envelope.without)) for shape in self.spec.served(target)):
            raise ManifestError({"envelope.without": f"leaves out every layer of {target.model.label}"})
        for name, only in self.envelope.scalars.items():
            if (used := self.spec.served(target)[0].scalars.get(name)) != only:
                raise ManifestError(
                    {f"envelope.scalars.{name}": f"is {only:g}, and {target.model.label} uses {used:g}"}
                )
        if not self.covered(target):
            served = ", ".join(shape.label for shape in self.spec.served_as(self.envelope.variants, target))
            raise ManifestError({"envelope.dims": f"covers no shape that {target.name} serves ({served})"})
        if target.seats_in_vllm and self.spec.block_index:
            self._check_takes_vllms_cache()
        self._check_layouts(target)
        if self.case and (problem := self.case.oversized(self.spec, target)):
            raise ManifestError({"case.dims": problem})

    def _check_variants(self, target: Target) -> None:
        """Require a call that computes the declared variant. A model's layers may differ, and one kind is enough."""
        calls = [self.spec.switches(shape, target) for shape in self.spec.served(target)]
        for switch in self.spec.variants:
            declared, needed = getattr(self.envelope.variants, switch), dict.fromkeys(each[switch] for each in calls)
            if declared not in needed:
                choices = " or ".join(map(str, needed)).lower()
                problem = f"is {str(declared).lower()}, and {target.model.label} needs {choices}"
                raise ManifestError({f"envelope.variants.{switch}": problem})
            calls = [each for each in calls if each[switch] == declared]

    def _check_layouts(self, target: Target) -> None:
        for shape in self.covered(target):
            case = Case("", shape.dims, self.dtype_on(target), arrangements=shape.arrangements)
            if not case.is_inside(self.envelope):
                views = " and ".join(shape.arrangements)
                problem = f"needs {case.layout!r}: {target.engine_label} gives {views} as a view, too large to copy"
                raise ManifestError({"envelope.layouts": problem})

    def _why_never_called(self, target: Target) -> str:
        serving = ", ".join(name for name, other in TARGETS.items() if self.spec.served(other))
        why = f": {operators.why_unseated(self.operator, target)}" if self.operator in operators.fusions() else ""
        problem = f"{target.name} never calls {self.operator}{why}. Choose {serving or 'a target of another model'}"
        if self.spec.instead and operators.spec(self.spec.instead).served(target):
            return f"{problem}, or write a kernel for {self.spec.instead}, which does that work here"
        return problem

    def _check_takes_vllms_cache(self) -> None:
        if set(self.envelope.layouts) == {"contiguous"}:
            problem = "needs 'rows': vLLM keeps keys beside values in one buffer, and a cache is too large to copy"
            raise ManifestError({"envelope.layouts": problem})
        context = self.envelope.limits("context")
        if context.min > 1 or context.multiple_of > 1 or context.one_of or context.max < VLLM_CONTEXT:
            problem = f"must admit every length up to {VLLM_CONTEXT}: vLLM replays one CUDA graph for all of them"
            raise ManifestError({"envelope.dims.context": problem})

    def to_toml(self) -> str:
        import tomli_w  # This module is also imported by an engine's own Python, which may lack it.

        tables = self.model_dump(mode="json", exclude_defaults=True)
        return tomli_w.dumps(tables | {"claim": self.claim.model_dump(mode="json", exclude_defaults=True)})


def parse_manifest(
    text: str, kind_of: Callable[[Mapping[str, Any]], type[Manifest]] = lambda _: Manifest, *, needs_claim: bool = True
) -> Manifest:
    """Parse a manifest. Unless it `needs_claim`, its claim may be absent, or hold only a target and a kind."""
    if len(text) > MAX_CHARACTERS:
        raise ManifestError({"": f"may hold at most {MAX_CHARACTERS >> 20} MiB"})
    try:
        tables = toml.parse(text)
        claim = tables.get("claim", {})
        if not needs_claim and isinstance(claim, dict) and claim.keys() <= {"target", "kind"}:
            tables = {**tables, "claim": build_claim(claim, NoClaim)}
        return build_manifest(tables, kind_of(tables))
    except ManifestError:
        raise
    except ValueError as error:
        raise ManifestError({"": f"is not valid TOML: {error}"}) from None


def build_manifest(tables: Mapping[str, Any], kind: type[Manifest] = Manifest) -> Manifest:
    try:
        return kind.model_validate(tables)
    except ValidationError as error:
        raise ManifestError(_problems(error)) from None


def build_claim(table: Mapping[str, Any], kind: type[Claim] = Claim) -> Claim:
    """Validate a claim on its own, before there is any code."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        raise ManifestError({f"claim.{key}": problem for key, problem in _problems(error).items()}) from None


def _problems(error: ValidationError) -> dict[str, str]:
    problems: dict[str, str] = {}
    for details in error.errors()[:_MOST_PROBLEMS]:
        problems = _describe(details) | problems  # A list is too short only because an item is wrong.
    return dict(reversed(problems.items()))


def _describe(details: ErrorDetails) -> dict[str, str]:
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, ManifestError):
        return cause.problems
    key = ".".join(part for part in details["loc"] if isinstance(part, str))
    plain = {
        "missing": "is required",
        "string_too_short": "is required",
        "too_short": "needs at least one entry",
        "extra_forbidden": "is not a known key",
        "tuple_type": "must be a list, in square brackets",
    }
    message = f"{details['msg'].removeprefix('Input ')}, not {str(details['input'])[:40]!r}"
    return {key: str(cause) if cause else plain.get(details["type"], message)}
