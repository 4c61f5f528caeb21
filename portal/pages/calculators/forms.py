"""The forms of the calculators. A form that is valid has an `answer`."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from django import forms
from django.utils.http import urlencode

from kernels import operators
from kernels.gpus import NARROW_FORMATS, gpus
from kernels.targets import ELEMENT_BYTES, TARGETS
from portal.calculators.ceiling import Ceiling
from portal.calculators.fusion import Fusion
from portal.calculators.roofline import Call, Roofs, presets, roofs_of
from portal.pages.calculators.fields import Fraction, Integer, Number, Ratio, choice
from portal.pages.templatetags.units import duration

_DTYPES = {name: name for name in ELEMENT_BYTES}
_OPERATORS = {name: name for name in operators.names() if not operators.spec(name).transport}


def _margin() -> Fraction:
    return Fraction("Margin", "1%", 0, 0.99, "The gain that the target asks for.")


def _launch() -> Number:
    return Number("One launch, µs", "", 0, 1000, "Left empty: as measured in a CUDA graph. Eager costs more.")


class Calculator(forms.Form):
    """A form that is always bound. An input that the URL leaves out has its default, so that a short link works."""

    answer: Any = None

    def __init__(self, given: Mapping[str, Any], **more: forms.Field) -> None:
        super().__init__({})
        self.fields |= more
        self.data = {name: str(given.get(name, field.initial)) for name, field in self.fields.items()}

    @property
    def query(self) -> str:
        """The query string with every input, so that a link outlives a change of the defaults."""
        return urlencode(self.data)

    def clean(self) -> None:
        if not self.errors:
            self.answer = self.solve(self.cleaned_data)

    def solve(self, values: dict[str, Any]) -> object:
        """Compute the answer. Raises ValidationError for inputs that contradict each other."""
        raise NotImplementedError


class CeilingForm(Calculator):
    share = Fraction("Share of the critical path, f", "13%", 1e-6, 0.9999, "Such as 0.13, or 13%.")
    speedup = Ratio("Local speedup, s", "2.5x", 0.01, 1e6, "Over the baseline. Such as 2.5, or 2.5x.")
    margin = _margin()

    def solve(self, values: dict[str, Any]) -> Ceiling:
        return Ceiling(**values)


class GpuCalculator(Calculator):
    gpu = choice("GPU", {key: gpu.name for key, gpu in gpus().items()})
    roofs = choice("Roofs", {"measured": "Measured", "sheet": "Data sheet"}, "The data sheet fills any gaps.")
    dtype = choice("Dtype", _DTYPES)

    @property
    def hardware(self) -> dict[str, str]:
        """The inputs about the GPU, which a link to another shape keeps."""
        return {name: self.data[name] for name in ("gpu", "roofs")}

    def roofs_for(self, operands: str = "") -> Roofs:
        values = self.cleaned_data
        gpu, measured = gpus()[values["gpu"]], values["roofs"] == "measured"
        return roofs_of(gpu, values["dtype"], operands, measured=measured, launch_us=values.get("launch_us"))


class RooflineForm(GpuCalculator):
    """The roofline calculator's form, which has a field for each of the chosen operator's dimensions."""

    operator = forms.ChoiceField(
        label="Operator",
        choices=_OPERATORS,
        initial="rms_norm",
        error_messages={"invalid_choice": "Choose a listed operator. The interconnect bounds a collective."},
    )
    time_us = Number("Your time, µs", "", 0.001, 1e9, "Optional. Time it the way that the target runs it.")
    launch_us = _launch()
    bandwidth_gb_s = Number("Your bandwidth, GB/s", "", 0.001, 1e6, "Optional. It replaces the memory roof.")
    tflops = Number("Your rate, TFLOP/s", "", 1e-6, 1e6, "Optional. In the format of these products.")

    def __init__(self, given: Mapping[str, Any]) -> None:
        name = given.get("operator")
        known = name in operators.fusions() or name in _OPERATORS
        self.spec = spec = operators.spec(str(name) if known else "rms_norm")
        served = next(presets(spec, TARGETS.values()), None)
        usual = served.shape.dims if served else {dim: axis.shrunk for dim, axis in spec.axes.items()}
        self.shape = {dim: Integer(dim, usual[dim], 1, 2**34) for dim in spec.dims}
        if spec.request_tokens_help:
            self.shape["request_tokens"] = Integer("Tokens a request", "", 1, 2**34, spec.request_tokens_help)
        super().__init__(given, **self.shape)
        self.order_fields(["operator", *self.shape])
        if name in operators.fusions():  # They are too many to list, but an operator's page links to them.
            field = self.fields["operator"]
            assert isinstance(field, forms.ChoiceField)
            field.choices = [(spec.name, spec.name), *_OPERATORS.items()]

    def solve(self, values: dict[str, Any]) -> Call:
        spec, time = self.spec, values["time_us"]
        dims = {dim: values[dim] for dim in spec.dims}
        for dim, other in spec.multiples.items():
            if dims[dim] % dims[other]:
                raise forms.ValidationError({dim: f"It must be a multiple of {other}, {dims[other]:,}."})
        whole = "context" if "context" in dims else "tokens"
        if (values.get("request_tokens") or 0) > dims[whole]:
            raise forms.ValidationError({"request_tokens": f"It cannot be above {whole}, {dims[whole]:,}."})
        if spec.counts_only_16_bits and values["dtype"] == "float32":
            raise forms.ValidationError({"dtype": f"The traffic of {spec.name} is counted only for 16-bit inputs."})
        roofs = self.roofs_for(NARROW_FORMATS.get(spec.flop_rate, "")).but(values["bandwidth_gb_s"], values["tflops"])
        return Call(spec, dims, values["dtype"], roofs, values.get("request_tokens"), time and time / 1e6)


class FusionForm(GpuCalculator):
    """The fusion calculator's form.

    Its default traffic is a residual add's and a norm's, at 4096 × 4096 in bfloat16.
    """

    kernels = Integer("Kernels before", 2, 2, 1000, "They become one.")
    before_mb = Number("Traffic before, MB", 167.8, 1e-6, 1e6, "All their reads and writes.")
    after_mb = Number("Traffic after, MB", 134.2, 1e-6, 1e6, "The fused kernel's, without spills.")
    gflop = Number("Matrix products, GFLOP", 0, 0, 1e9, "The same before and after.")
    operands = choice(
        "Multiplied in", {"dtype": "The dtype"} | {each: each.upper() for each in NARROW_FORMATS.values()}
    )
    threads = Integer("Threads a block", 256, 1, 1024, "In Triton, num_warps times the warp size.")
    registers = Integer("Registers a thread", 64, 1, 1024, "Those that it uses, and those that it spills.")
    shared_kib = Number("Shared memory a block, KiB", 16, 0, 1e6)
    blocks = Integer("Blocks in the grid", 4096, 1, 2**31, "To count the traffic of spills.")
    saturation = Fraction("Occupancy for full bandwidth", "50%", 0.01, 1, "An assumption. Deep pipelines need less.")
    launch_us = _launch()
    calls = Integer("Calls a step", 72, 1, 100_000)
    step_ms = Number("The step, ms", 100, 0.001, 1e6, "Before the fusion.")
    margin = _margin()

    def solve(self, values: dict[str, Any]) -> Fusion:
        fusion = Fusion(
            roofs=self.roofs_for(values["operands"].removeprefix("dtype")),
            bytes_before=values["before_mb"] * 1e6,
            bytes_after=values["after_mb"] * 1e6,
            flops=values["gflop"] * 1e9,
            step_seconds=values["step_ms"] / 1e3,
            **{field.name: values[field.name] for field in fields(Fusion) if field.name in values.keys() - {"roofs"}},
        )
        if fusion.share >= 1:
            least = duration(fusion.calls * fusion.before)
            raise forms.ValidationError({"step_ms": f"These calls alone take at least {least}, so the step is longer."})
        return fusion
