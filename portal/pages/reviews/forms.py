"""The submission forms: the manifest as fields, and the source as editor panes or uploads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import tomli_w
from django import forms
from django.core.exceptions import BadRequest
from django.core.files.uploadedfile import UploadedFile
from pydantic import TypeAdapter, ValidationError

from kernels import imports, listing, operators, source, submission, toml
from kernels.envelope import LAYOUTS, Envelope
from kernels.imports import recordings
from kernels.languages import LANGUAGES
from kernels.manifest import MANIFEST, Claim, Manifest, ManifestError, build_claim, build_manifest
from kernels.submission import Submission
from kernels.targets import ELEMENT_BYTES, Target
from portal.targets.queries import all_targets, archived_names
from portal.workflow.errors import NotAllowed
from portal.workflow.lifecycle import checked_url

MOST_PANES = 32
_CODE = {"spellcheck": "false", "autocapitalize": "off", "class": "code"}


def _text(label: str, help_text: str = "", *, rows: int = 0, attrs: Mapping[str, str] | None = None) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, **(attrs or {})}) if rows else forms.TextInput(dict(attrs or {}))
    return forms.CharField(label=label, help_text=help_text, widget=widget, required=False)


def _boxes(label: str, names: tuple[str, ...], help_text: str = "") -> forms.MultipleChoiceField:
    choices = [(name, name) for name in names]
    widget = forms.CheckboxSelectMultiple
    return forms.MultipleChoiceField(label=label, help_text=help_text, choices=choices, widget=widget, required=False)


def _choice(label: str, choices: Mapping[str, str]) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=list(choices.items()), required=False)


def _operators() -> dict[str, Any]:
    return {name: name for name in operators.names()} | {"Fusions": {name: name for name in operators.fusions()}}


class ClaimForm(forms.Form):
    """A claim, with a field for each of the manifest's keys. The manifest validates it, so no rule is repeated here."""

    title = _text("Title")
    operator = forms.ChoiceField(label="Operator", choices=_operators, required=False)
    pull_request = _text("Pull request", "Its address, if there is one yet.", attrs={"inputmode": "url"})

    kind = _choice("Kind", {"speedup": "Speedup", "fix": "Fix", "refactor": "Refactor"})
    target = forms.ChoiceField(help_text="The engine, model, GPU and workload that it is timed on.", required=False)
    hypothesis = _text("Hypothesis", "What you change, and why that helps. One idea for each review.", rows=2)
    evidence = _text("Evidence", "The profile or measurement that makes you expect it to matter.", rows=2)
    share = _text(
        "Share of the critical path, f",
        "The operator's part of the serving time, such as 13% or 0.13.",
        attrs={"inputmode": "decimal"},
    )
    local_speedup = _text(
        "Local speedup, s", "How much faster the operator alone becomes, such as 2.5.", attrs={"inputmode": "decimal"}
    )
    risks = _text("Risks", "How it could be wrong.", rows=2)
    falsifier = _text("Falsifier", "The cheapest result that would prove the idea wrong.", rows=2)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.targets: dict[str, Target] = all_targets()
        self._offer({name: name for name in self.targets})

    def _offer(self, targets: Mapping[str, str]) -> None:
        cast(forms.ChoiceField, self.fields["target"]).choices = list(targets.items())

    def start_from(self, initial: dict[str, Any]) -> None:
        """Set the initial values. An archived target stays chosen, or a browser would pick the first in its place."""
        self.initial = initial
        if (name := initial.get("target")) in archived_names():
            self._offer({name: f"{name} (archived)"} | {each: each for each in self.targets})

    def claim(self) -> Claim:
        """Build the claim from a valid form. Raises ManifestError."""
        return build_claim({name: value for name in Claim.model_fields if (value := self.cleaned_data[name]) != ""})

    def clean_pull_request(self) -> str:
        try:
            return checked_url(self.cleaned_data["pull_request"])
        except NotAllowed as error:
            raise forms.ValidationError(str(error)) from None

    def clean_share(self) -> float | str:
        text: str = self.cleaned_data["share"]
        return round(_number(text[:-1]) / 100, 12) if text.endswith("%") else text and _number(text)

    def clean_local_speedup(self) -> float | str:
        text: str = self.cleaned_data["local_speedup"]
        return text and _number(text.rstrip("xX×"))

    def show(self, error: ManifestError) -> None:
        """Put each problem beside its field."""
        for key, problem in error.problems.items():
            name = next((part for part in key.split(".") if part in self.fields), None)
            subject = self.fields[name].label if name and key.endswith(name) else key or MANIFEST
            self.add_error(name, f"{subject}: {problem}.")


class ManifestForm(ClaimForm):
    language = _choice(
        "Language", {name: each.label + ", for CPU targets" * (not each.on_gpu) for name, each in LANGUAGES.items()}
    )
    entry = _text("Entry", "The file and function to call. Left empty: kernel.py and the operator's name.", attrs=_CODE)

    dtypes = _boxes("Dtypes", tuple(ELEMENT_BYTES))
    layouts = _boxes("Layouts", LAYOUTS, "rows: the last dimension is dense. strided: any strides.")
    hardware = _text("Architectures", "Such as sm_90 or cpu. Left empty: the target's.", attrs=_CODE)
    deterministic = forms.BooleanField(label="Repeats are bit-identical", required=False)
    dims = _text("Size limits", "One a line, such as hidden = { max = 16384, multiple_of = 8 }", rows=2, attrs=_CODE)
    variants = _text("Variants", "One a line, such as one_plus_weight = true. Usually none.", rows=2, attrs=_CODE)
    mutates = _text("Inputs that it overwrites", "Their names. Usually none.", attrs=_CODE)
    fallback = _text("Fallback", "When library code runs instead. It must call warnings.warn.")

    def manifest(self) -> Manifest:
        """Build the manifest from a valid form. Raises ManifestError."""
        values = {name: value for name, value in self.cleaned_data.items() if value != "" and name != "pull_request"}
        values.setdefault("entry", f"kernel.py:{values.get('operator', 'kernel').replace('+', '_')}")
        target = self.targets.get(values.get("target", ""))
        values.setdefault("hardware", target.hardware.architectures[0] if target else "")
        for name in ("hardware", "mutates"):
            values[name] = values.get(name, "").replace(",", " ").split()
        for name in ("dims", "variants"):
            try:
                values[name] = toml.parse(values.get(name, ""))
            except ValueError as error:
                raise ManifestError({f"envelope.{name}": f"is not valid TOML: {error}"}) from None
        envelope = {name: values.pop(name) for name in Envelope.model_fields if name in values}
        claim = {name: values.pop(name) for name in Claim.model_fields if name in values}
        return build_manifest({**values, "envelope": envelope, "claim": claim})


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise forms.ValidationError("Write a number, with a point for decimals, such as 2.5.") from None


def fields_of(manifest: Manifest) -> dict[str, Any]:
    """Return the initial values of a ManifestForm that shows this manifest."""
    values = manifest.model_dump(mode="json")
    values |= values.pop("envelope") | values.pop("claim")
    dims = manifest.envelope.model_dump(mode="json", exclude_defaults=True).get("dims", {})
    lines = [
        f"{dim} = {{ {', '.join(f'{key} = {size}' for key, size in limits.items())} }}" for dim, limits in dims.items()
    ]
    values["variants"] = tomli_w.dumps(manifest.envelope.variants.model_dump(exclude_defaults=True))
    return values | {"dims": "\n".join(lines)} | {name: " ".join(values[name]) for name in ("hardware", "mutates")}


def blank_patch(target: Target) -> dict[str, str]:
    """Return the files of an empty patch to a target's engine, for the author to fill in."""
    claim = dict.fromkeys(["hypothesis", "evidence"], "") | {"share": 0.0, "local_speedup": 0.0, "risks": ""}
    tables = {
        "patch": {"base": target.commit, "kernels": ""},
        "claim": {"target": target.name, **claim, "falsifier": ""},
    }
    return {MANIFEST: tomli_w.dumps({"title": "", "operator": "", **tables}), "change.diff": ""}


class PaneForm(forms.Form):
    name = _text("File name", attrs=_CODE)
    text = forms.CharField(
        label="Source", widget=forms.Textarea({"rows": 16, "wrap": "off", **_CODE}), strip=False, required=False
    )


_PaneForms = forms.formset_factory(PaneForm, extra=1, max_num=2 * MOST_PANES)
_FILES = TypeAdapter(dict[str, str])


@dataclass(frozen=True)
class Editor:
    """Holds a pane for each of the author's first files. The rest pass through the form unchanged, in one field."""

    panes: Any
    rest: Mapping[str, str]

    @classmethod
    def of(cls, files: Mapping[str, str]) -> Self:
        own = sorted((name for name in files if not source.is_carried(name, files)), key=lambda name: name != MANIFEST)
        shown = sorted(own[:MOST_PANES], key=lambda name: (not name.endswith(".py"), name))
        panes = _PaneForms(initial=[{"name": name, "text": files[name]} for name in shown])
        return cls(panes, {name: text for name, text in files.items() if name not in shown})

    @classmethod
    def posted(cls, data: Mapping[str, Any]) -> Self:
        """Read the form. A program that uploads a whole submission sends no panes."""
        panes = _PaneForms(data if "form-TOTAL_FORMS" in data else {"form-TOTAL_FORMS": 0, "form-INITIAL_FORMS": 0})
        try:
            return cls(panes, _FILES.validate_json(data.get("rest") or "{}"))
        except ValidationError:
            raise BadRequest("The field rest must hold files' texts by their names, as JSON.") from None

    @property
    def rest_as_json(self) -> str:
        return _FILES.dump_json(dict(self.rest)).decode()


def read_files(editor: Editor, uploads: "list[UploadedFile[bytes]]") -> Submission:
    """Merge the editor's files and the uploads into a submission.

    An upload replaces the pane of its name. Uploads that bring a manifest, or that are converted from another format,
    replace all panes.
    """
    if len(uploads) == 1 and str(uploads[0].name).lower().endswith(".zip"):
        uploaded = submission.from_zip(uploads[0])
    else:
        uploaded = submission.from_uploads((str(upload.name), upload) for upload in uploads)
    if uploaded.left_out and not uploaded.files:
        raise submission.SubmissionError(f"The upload holds no source. {listing.describe(uploaded.left_out)}")
    if imports.recognises(uploaded.files):
        opener = recordings.among([(str(upload.name), upload) for upload in uploads])
        left_out = {name: why for name, why in uploaded.left_out.items() if not name.endswith(".safetensors")}
        return replace(imports.convert(uploaded.files, opener=opener), left_out=left_out)
    if MANIFEST in uploaded.files:
        return uploaded
    panes = editor.panes.cleaned_data
    # A pane with a name and no text is an empty file, such as __init__.py.
    pasted = [(pane["name"], pane["text"]) for pane in panes if pane and (pane["name"] or pane["text"].strip())]
    kept = [(name, text) for name, text in pasted if name not in uploaded.files and (text or not uploads)]
    replaced = {*uploaded.files, *(name for name, _ in pasted)}
    kept += [(name, text) for name, text in editor.rest.items() if name not in replaced]
    return replace(submission.from_texts([*kept, *uploaded.files.items()]), left_out=uploaded.left_out)
