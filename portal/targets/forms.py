"""The form that makes a target."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

from django import forms

from kernels import engine_flags, huggingface, model_config, sizing, target_file, traces
from kernels.config_keys import MOST_LAYERS
from kernels.model import Model
from kernels.model_config import ConfigError, read_config, write_config
from kernels.new_target import Choices, TargetError, new_target
from kernels.targets import (
    COMMIT_PATTERN,
    ENGINES,
    H100,
    MAX_CONCURRENCY,
    NAME_PATTERN,
    TRANSFORMERS,
    VLLM_CONTEXT,
    WINDOW_SECONDS,
    Hardware,
    Target,
)
from kernels.text import decode
from kernels.workloads import NAMED, Load, with_load
from portal.targets.queries import is_taken

_CODE = {"spellcheck": "false", "autocapitalize": "off", "class": "code"}
_SIZES = {
    "concurrency": ("Concurrent requests", 1, MAX_CONCURRENCY),
    "prompt_tokens": ("Tokens in", 1, VLLM_CONTEXT),
    "output_tokens": ("Tokens out", sizing.MIN_OUTPUT, VLLM_CONTEXT),
}
_SCALES = {"margin": 100, "slowdown_bound": 100, "first_token_bar": 1000, "per_token_bar": 1000}
"""The factor from a target's value to its field: fractions are typed as percentages, and seconds as milliseconds."""
_UPLOADS = {"config": model_config.MAX_BYTES, "quantisation": model_config.MAX_BYTES, "trace": traces.MAX_BYTES}


def _text(label: str, help_text: str = "", *, max_length: int) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, max_length=max_length, required=False)


def _pane(label: str) -> forms.CharField:
    return forms.CharField(label=label, widget=forms.Textarea({"rows": 10, "wrap": "off", **_CODE}), required=False)


def _upload(label: str, help_text: str, max_bytes: int) -> forms.FileField:
    widget = forms.FileInput({"data-max-bytes": max_bytes})
    return forms.FileField(label=label, help_text=help_text, widget=widget, required=False)


def _whole(label: str, least: int, most: int, help_text: str = "") -> forms.IntegerField:
    return forms.IntegerField(label=label, min_value=least, max_value=most, help_text=help_text, required=False)


def _real(label: str, least: float, most: float, help_text: str = "") -> forms.FloatField:
    return forms.FloatField(label=label, min_value=least, max_value=most, help_text=help_text, required=False)


def _choice(label: str, choices: dict[str, str], help_text: str = "", *, required: bool = False) -> forms.ChoiceField:
    """Make a field whose default is its first choice."""
    return forms.ChoiceField(
        label=label, choices=list(choices.items()), initial=next(iter(choices)), help_text=help_text, required=required
    )


def _problem(field: str, message: str) -> forms.ValidationError:
    return forms.ValidationError({field: message})


def _workload_fields() -> dict[str, forms.Field]:
    fields: dict[str, forms.Field] = {}
    for prefix in ("", *(f"{key}_" for key in sizing.GUARDS)):
        fields |= {prefix + name: _whole(*limits) for name, limits in _SIZES.items()}
    for key, label in sizing.GUARDS.items():
        fields[key] = forms.BooleanField(label=label, initial=True, required=False)
    return fields


class _Switch(forms.BooleanField):
    """A field that is on, off, or None for the engine's default."""

    widget = forms.Select(choices=[("", "The engine's usual"), ("true", "On"), ("false", "Off")])

    def to_python(self, value: Any) -> Any:
        return None if value in self.empty_values else str(value).lower() != "off" and super().to_python(value)


class TargetForm(forms.Form):
    """Builds a target.

    An empty field takes its value from the built-in target with the same engine and kind of hardware whose model is
    nearest in size.
    """

    name = forms.CharField(
        help_text="What claims will call it, such as llama-8b-chat-h100.", max_length=64, widget=forms.TextInput(_CODE)
    )

    repository = _text("Hugging Face model", "Such as Qwen/Qwen3-8B.", max_length=200)
    config_file = _upload(
        "Or its config.json", "Of any text or multimodal model that the engine loads.", _UPLOADS["config"]
    )
    config = _pane("Config")
    quantisation_file = _upload("Its hf_quant_config.json", "If it has one. ModelOpt writes it.", _UPLOADS["config"])
    quantisation = _pane("Quantisation")
    label = _text("Model's name on pages", "Optional.", max_length=100)
    weights = _choice(
        "Weights", {"random": "Seeded random", "real": "Real"}, "The runner downloads real ones from Hugging Face."
    )

    hardware = _choice(
        "Hardware", {H100.kind: H100.label}, "Known GPUs, and those that runners have described.", required=True
    )
    dtype = _choice("Dtype", {"": "The hardware's usual"} | {name: name for name in ("bfloat16", "float16", "float32")})
    tensor_parallel = _whole("Tensor-parallel degree", 1, 64, "One rank's part is served, alone on one device.")
    layers = _whole("Layers", 1, MOST_LAYERS, "A slice of the model. Left empty, all that fit.")
    engine = forms.CharField(
        help_text="vllm or transformers. For patches, any that a runner's owner has defined.",
        max_length=64,
        required=False,
        widget=forms.TextInput({"list": "engines", "placeholder": TRANSFORMERS, **_CODE}),
    )
    compiles = _Switch(
        label="torch.compile",
        help_text="Usually on only for vLLM on a GPU, with its CUDA graphs. Off is its --enforce-eager.",
        required=False,
    )
    commit = _text("Commit to patch", "The engine's whole hash. The target then takes patches.", max_length=64)
    engine_flags = forms.CharField(
        label="vLLM's flags",
        help_text="As on its command line, such as --kv-cache-dtype fp8. A runner's owner must allow each.",
        widget=forms.Textarea({"rows": 2, **_CODE}),
        required=False,
    )

    workload = _choice(
        "Workload",
        {"": "The usual, or the figures below"} | {name: each.title for name, each in NAMED.items()},
        "It brings its own guards, traffic and latency limits. A figure that you type takes the place of its own.",
    )
    shared_tokens = _whole("Shared tokens", 0, VLLM_CONTEXT, "The prefix that a block's prompts have in common.")

    trace_file = _upload(
        "Request trace",
        f"CSV or JSON lines with a time, a prompt length and an output length, up to {traces.MAX_BYTES >> 20} MiB.",
        _UPLOADS["trace"],
    )
    trace = _pane("Trace")
    trace_name = _text("Where the trace is from", max_length=500)
    unit = _choice(
        "Unit of its times",
        {"": "As the file says", "s": "Seconds", "ms": "Milliseconds", "us": "Microseconds", "ns": "Nanoseconds"},
    )
    speed = _real("Speed factor", 0.001, 1000, "2 replays it twice as fast.")
    requests = _whole("Requests", *sizing.REQUESTS, "Of a trace, this many from its start.")
    rate = _real("Requests a second", 0.001, 10_000, "At random times. Not used with a trace.")

    first_token_bar = _real("Time to first token, p90, ms", 0.001, 3.6e6)
    per_token_bar = _real("Time per output token, p90, ms", 0.001, 3.6e6)
    margin = _real("Margin, %", 0, 100, "A speedup must gain more than this.")
    slowdown_bound = _real("Slowdown bound, %", 0, 50, "Guards, fixes and refactors may lose this much in all.")
    window_seconds = _whole("Full window, s", *WINDOW_SECONDS, "Left empty, a run ends once its answer is clear.")
    sampling_seconds = _whole("Sampling, s", 1, 3600, "A run gives up on a clear answer after this long.")

    target: Target
    """The result, which is set once the form is valid."""

    def __init__(
        self,
        *args: Any,
        available: Mapping[str, Hardware],
        like: Target | None = None,
        typed: Collection[str] = (),
        **kwargs: Any,
    ) -> None:
        """Offer the `available` hardware, and that of `like` even if the runner that described its GPU is gone.

        `typed` names the fields that were given, if that is known, even with the values that `like` has.
        """
        super().__init__(*args, **kwargs)
        self._like, self._typed = like, typed
        own = {like.hardware.kind: like.hardware} if like and like.ranks == 1 else {}
        self._hardware = {H100.kind: H100, **available, **own}
        choices = [(kind, each.label) for kind, each in self._hardware.items()]
        cast(forms.ChoiceField, self.fields["hardware"]).choices = choices
        self.fields |= _workload_fields()

    @classmethod
    def field_names(cls) -> list[str]:
        return [*cls.base_fields, *_workload_fields()]

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Return what a browser sends for the fields that nobody has changed, other than the empty ones."""
        return {name: each.initial for name, each in (cls.base_fields | _workload_fields()).items() if each.initial}

    def guards(self) -> Iterator[tuple[forms.BoundField, list[forms.BoundField]]]:
        return ((self[key], [self[f"{key}_{name}"] for name in _SIZES]) for key in sizing.GUARDS)

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"].lower()
        if not re.fullmatch(NAME_PATTERN, name):
            raise forms.ValidationError("Use letters, digits, ., _ and -, and begin with a letter or a digit.")
        if is_taken(name):
            raise forms.ValidationError(f"The name {name} is taken.")
        return name

    def clean_engine(self) -> str:
        engine: str = self.cleaned_data["engine"].lower()
        if engine and not re.fullmatch(NAME_PATTERN, engine):
            raise forms.ValidationError("Write the engine's name, such as vllm, and no address or command.")
        return engine

    def clean_commit(self) -> str:
        commit: str = self.cleaned_data["commit"].lower()
        if commit and not re.fullmatch(COMMIT_PATTERN, commit):
            raise forms.ValidationError("Write the whole hash, as git rev-parse gives it. A branch or a tag can move.")
        return commit

    def clean_engine_flags(self) -> tuple[str, ...]:
        try:
            return engine_flags.read_flags(self.cleaned_data["engine_flags"])
        except engine_flags.FlagError as error:
            raise forms.ValidationError(str(error)) from None

    def clean_repository(self) -> str:
        return huggingface.repository_of(self.cleaned_data["repository"])

    def clean(self) -> None:
        self._keep_uploads()
        if self.errors:
            return
        if self._like and self.cleaned_data["workload"] not in ("", self._like.workload_name):
            self._drop_inherited(self._like)
        try:
            self.target = self._with_limits(with_load(self._engine(self._model()), self._load()))
        except TargetError as error:
            raise _problem(error.field, str(error)) from None

    def _keep_uploads(self) -> None:
        """Move each uploaded file into its text field, so that an error costs no second upload."""
        kept = {}
        for name, max_bytes in _UPLOADS.items():
            if not (upload := self.cleaned_data.get(f"{name}_file")):
                continue
            if upload.size > max_bytes:
                self.add_error(f"{name}_file", f"This file is larger than {max_bytes / 2**20:g} MiB.")
                continue
            try:
                kept[name] = self.fields[name].clean(decode(upload.read()))
            except (UnicodeDecodeError, forms.ValidationError):
                self.add_error(f"{name}_file", "This file is not UTF-8 text. Save it as UTF-8.")
        if "trace" in kept:
            kept["trace_name"] = self.cleaned_data["trace_file"].name
        self.data = dict(self.data.items()) | kept
        self.cleaned_data |= kept

    def _given(self, name: str, default: Any) -> Any:
        value = self.cleaned_data[name]
        if value in (None, ""):
            return default
        return round(value / _SCALES[name], 12) if name in _SCALES else value

    def _model(self) -> Model:
        repository, text = self.cleaned_data["repository"], self.cleaned_data["config"]
        label, is_real = self._given("label", repository.rpartition("/")[2]), self.cleaned_data["weights"] == "real"
        if is_real and not repository:
            raise _problem("repository", "Real weights need the model's name on Hugging Face.")
        if not (repository or text):
            raise _problem("repository", "Name a model, or give its config.json.")
        try:
            given = read_config(text, label, self.cleaned_data["quantisation"]) if text else None
        except ConfigError as error:
            raise _problem("config", str(error)) from None
        if given and not repository:
            return given
        try:
            named = huggingface.fetch_model(repository, label)
        except (huggingface.Unavailable, ConfigError) as error:
            if given and not is_real and isinstance(error, huggingface.Unavailable):
                return given
            raise _problem("repository", str(error)) from None
        if given and replace(given, config={}) != replace(named, config={}):
            raise _problem("config", f"This is not the config of {repository}. Clear the one that you do not mean.")
        return replace(named, weights=repository if is_real else None)

    def _engine(self, model: Model) -> Target:
        """Build the target's model, hardware and engine. Its traffic, workload and guards are still the defaults."""
        data, hardware = self.cleaned_data, self._hardware[self.cleaned_data["hardware"]]
        if data["commit"] and not data["engine"]:
            raise _problem("engine", "An engine to patch needs both its name and a commit.")
        if not data["commit"] and data["engine"] not in ("", *ENGINES):
            seated = f"Kernels are seated in {' or '.join(ENGINES)}"
            raise _problem("commit", f"{seated}. To patch {data['engine']}, give a commit.")
        chosen = {name: data[name] for name in ("name", "engine", "commit", "dtype", "compiles")}
        chosen |= {name: data[name] for name in ("tensor_parallel", "layers") if data[name]}
        return new_target(Choices(model=model, hardware=hardware, **chosen))

    def _load(self) -> Load:
        data = self.cleaned_data
        try:
            trace = traces.read_trace(data["trace"], data["unit"]) if data["trace"] else None
        except traces.TraceError as error:
            raise _problem("trace", str(error)) from None
        return Load(
            name=data["workload"],
            sizes=self._sizes("", *_SIZES, "shared_tokens"),
            guards={key: self._sizes(f"{key}_", *_SIZES) for key in sizing.GUARDS if data[key]},
            trace=trace,
            trace_name=self._given("trace_name", "a pasted trace"),
            speed=self._given("speed", 1),
            requests=self._given("requests", 0),
            rate=self._given("rate", 0),
            engine_flags=data["engine_flags"],
        )

    def _sizes(self, prefix: str, *names: str) -> dict[str, int]:
        return {name: size for name in names if (size := self.cleaned_data[prefix + name]) is not None}

    def _with_limits(self, target: Target) -> Target:
        names = (*_SCALES, "window_seconds", "sampling_seconds")
        target = replace(target, **{name: self._given(name, getattr(target, name)) for name in names})
        for name in ("margin", "slowdown_bound"):
            if getattr(target, name) <= target.hardware.start_noise:
                noise = f"{target.hardware.start_noise:.1%}"
                self.add_error(name, f"It must be above {noise}, or noise between starts of the engine could decide.")
        return target

    def _drop_inherited(self, like: Target) -> None:
        """Empty the fields that still hold the figures of `like`, which would override a newly chosen workload."""
        inherited = fields_of(like)
        sizes = [name for name in _workload_fields() if name not in sizing.GUARDS]
        for name in (
            *sizes,
            "shared_tokens",
            "requests",
            "rate",
            "first_token_bar",
            "per_token_bar",
            "sampling_seconds",
        ):
            is_of_a_trace = name == "requests" and self.cleaned_data["trace"]
            if self.cleaned_data[name] == inherited.get(name) and name not in self._typed and not is_of_a_trace:
                self.cleaned_data[name] = None


def fields_of(target: Target) -> dict[str, Any]:
    """Return the form's initial values for a variant of a target."""
    model, traffic = target.published_model, target.traffic
    values: dict[str, Any] = {name: round(getattr(target, name) * scale, 9) for name, scale in _SCALES.items()}
    values |= {"hardware": target.hardware.kind, "dtype": target.dtype}
    # What depends on the engine is left empty where it is the usual, and so follows the variant's engine.
    if target.compiles != target.usually_compiles:
        values["compiles"] = str(target.compiles).lower()
    usual = sizing.default_target(model, target.hardware, in_vllm=target.seats_in_vllm)
    if target.workload_name or target.sampling_seconds != usual.sampling_seconds:
        values["sampling_seconds"] = target.sampling_seconds
    values |= {"window_seconds": target.window_seconds or None, "label": model.label, "requests": traffic.requests}
    values["tensor_parallel"] = target.tensor_parallel if target.whole_model else None
    values["layers"] = target.model.layers if target.sliced_from else None
    if target.engine:
        values |= {"engine": target.engine, "commit": target.commit}
    if target.engine_flags:
        values["engine_flags"] = engine_flags.write_flags(target.engine_flags)
    if target.workload_name:
        values["workload"] = target.workload_name
    if target.workload.shared_tokens or target.workload_name:
        values["shared_tokens"] = target.workload.shared_tokens
    if model.weights:
        values |= {"weights": "real", "repository": model.weights}
    else:
        values["config"] = write_config(model, is_fp8=target.fp8_activations, has_blocks=target.fp8_blocks)
    if traffic.trace:
        values |= {"trace": traces.write_trace(traffic.trace), "trace_name": traffic.source[:500]}
    else:
        values["rate"] = traffic.rate
    values |= {name: getattr(target.workload, name) for name in _SIZES} | dict.fromkeys(sizing.GUARDS, False)
    for guard in target.guards:
        # A target does not name its guards, so each takes the first free row that suits it.
        is_long = guard.prompt_tokens > min(each.prompt_tokens for each in (target.workload, *target.sweep))
        suited = "crowd" if guard.concurrency > 1 else "long" if is_long else "single"
        key = next(key for key in (suited, *reversed(sizing.GUARDS)) if not values[key])
        values |= {key: True} | {f"{key}_{name}": getattr(guard, name) for name in _SIZES}
        usual_output = sizing.default_guards(target, guard.blocks)[key].output_tokens
        if guard.output_tokens == usual_output and not target.workload_name:
            del values[f"{key}_output_tokens"]
    return values


def values_of_file(text: str) -> dict[str, Any]:
    """Return the form's values for a file of `headroom target new`, so that it meets the same checks as any target."""
    try:
        target = target_file.target_of(text)
        return TargetForm.defaults() | fields_of(target) | {"name": target.name}
    except (ValueError, ArithmeticError, LookupError, StopIteration):  # A file that was edited may hold any numbers.
        raise forms.ValidationError("This is not a file that headroom target new wrote.") from None


class TargetFileForm(forms.Form):
    target_file = forms.FileField(label="Target file", help_text="As headroom target new wrote it.")

    def clean_target_file(self) -> dict[str, Any]:
        if (upload := self.cleaned_data["target_file"]).size > target_file.MAX_BYTES:
            raise forms.ValidationError(f"This file is larger than {target_file.MAX_BYTES >> 20} MiB.")
        try:
            return values_of_file(decode(upload.read()))
        except UnicodeDecodeError:
            raise forms.ValidationError("This file is not UTF-8 text. Save it as UTF-8.") from None
