"""Reads the older and the newer FlashInfer Trace schema, as far as an import needs them."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, AliasChoices, ConfigDict, Field, ValidationError, model_validator

from kernels.envelope import LARGEST_DIM
from kernels.submission import SubmissionError
from kernels.validation import FailFastModel

Text = Annotated[str, Field(min_length=1)]
Extent = Annotated[int, Field(ge=0, le=LARGEST_DIM)]
Kind = Literal["definition", "solution", "workloads"]
Scalars = Mapping[str, bool | int | float | None]
"""The inputs that are Python numbers, each with its value if a workload gives one."""

INTEGERS = ("int8", "int16", "int32", "int64")
DTYPES = ("bfloat16", "float16", "float32", "float8_e4m3fn", "float8_e5m2", "bool", *INTEGERS)
MAX_ENTRIES = 256
"""The most inputs, outputs or constraints of a definition."""

_OLDER_DTYPES = {"float8_e4m3": "float8_e4m3fn"}
_KEYS: dict[Kind, set[str]] = {
    "solution": {"spec", "sources"},
    "definition": {"reference", "outputs"},
    "workloads": {"workload", "axes"},
}


class _Record(FailFastModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


Record = TypeVar("Record", bound=_Record)


class Axis(_Record):
    type: Literal["const", "var"]
    value: Extent | None = None

    @model_validator(mode="after")
    def _constant_has_value(self) -> Self:
        if self.type == "const" and self.value is None:
            raise ValueError("a constant axis needs a value")
        return self


class Tensor(_Record):
    shape: tuple[Text, ...] | None
    """None for a Python scalar."""
    dtype: Annotated[Text, AfterValidator(lambda name: _OLDER_DTYPES.get(name, name))]
    optional: bool = False


class Definition(_Record):
    name: Text
    op_type: str = Field("", validation_alias=AliasChoices("op_type", "type"))
    axes: dict[Text, Axis]
    inputs: dict[Text, Tensor] = Field(min_length=1, max_length=MAX_ENTRIES)
    outputs: dict[Text, Tensor] = Field(min_length=1, max_length=MAX_ENTRIES)
    reference: Text
    constraints: Annotated[tuple[Text, ...], Field(max_length=MAX_ENTRIES)] | None = None

    @model_validator(mode="after")
    def _axes_are_declared(self) -> Self:
        for name, tensor in (*self.inputs.items(), *self.outputs.items()):
            if unknown := [axis for axis in tensor.shape or () if axis not in self.axes]:
                raise ValueError(f"{name} has the axis {unknown[0]!r}, which is not among the axes")
        return self

    @cached_property
    def constants(self) -> dict[str, int]:
        return {name: axis.value or 0 for name, axis in self.axes.items() if axis.type == "const"}


class Build(_Record):
    language: Text
    entry_point: Text
    destination_passing_style: bool | None = None
    binding: str | None = None


class Source(_Record):
    path: Text
    content: str


class Solution(_Record):
    name: Text
    definition: Text
    spec: Build
    sources: tuple[Source, ...] = Field(min_length=1)


class Input(_Record):
    value: bool | int | float | None = None
    """A scalar's value, or None for a tensor."""
    path: str = ""
    """The safetensors file of a recorded tensor."""
    tensor_key: str = ""


class Workload(_Record):
    axes: dict[str, Extent]
    inputs: dict[str, Input] = {}


def kind(text: str) -> Kind | None:
    """Tell what a file holds.

    Broken JSON is recognised by the keys that it mentions, so that it is reported as broken.
    """
    if not text.lstrip().startswith("{"):
        return None
    try:
        keys = set(json.JSONDecoder().raw_decode(text.lstrip())[0])
    except (ValueError, RecursionError):
        keys = set(re.findall(r'"(\w+)"\s*:', text))
    return next((name for name, telling in _KEYS.items() if keys & telling), None)


def read(record: type[Record], name: str, text: str) -> Record:
    first, *others = _objects(name, text)
    if others:
        raise SubmissionError(f"{name} holds more than one JSON object. Import one at a time.")
    return _validate(record, name, first)


def read_workloads(name: str, text: str, definition: str) -> list[Workload]:
    """Read one definition's workloads. Each line is a trace that holds a workload, or a bare workload."""
    traces = [each for each in _objects(name, text) if each.get("definition", definition) == definition]
    if not traces:
        raise SubmissionError(f"{name} has no workload for the definition {definition!r}.")
    return [_validate(Workload, name, each.get("workload", each)) for each in traces]


def _objects(name: str, text: str) -> list[dict[str, Any]]:
    objects, decoder, content, end = [], json.JSONDecoder(), re.compile(r"\S"), 0
    while start := content.search(text, end):
        try:
            found, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise SubmissionError(f"{name} is not valid JSON: {error}.") from None
        if not isinstance(found, dict):
            raise SubmissionError(f"{name} holds JSON that is not an object.")
        objects.append(found)
    return objects


def _validate(record: type[Record], name: str, fields: object) -> Record:
    try:
        return record.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(
            filter(None, [".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")])
        )
        raise SubmissionError(f"{name} is not a FlashInfer Trace {record.__name__.lower()}: {problem}.") from None
