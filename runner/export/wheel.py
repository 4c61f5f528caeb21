"""Writes the wheel. Nothing is compiled or run, and one head always gives the same bytes."""

import base64
import csv
import hashlib
import io
import json
import re
import zipfile
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from kernels import operators
from kernels.checked import CheckedRange
from kernels.heads import Head
from kernels.manifest import Manifest, ManifestError
from kernels.patches import PatchManifest
from kernels.spec import Seat, Spec
from kernels.submission import SubmissionError
from kernels.targets import BLOCK_TOKENS, TRANSFORMERS, VLLM, VLLM_RELEASES, Target

# runtime/transformers/ restates the forward passes of this release's modules.
_TRANSFORMERS = "transformers>=5.17,<5.18"
_RUNTIME = Path(__file__).with_name("runtime")
_CHECKED = "checked.json"
_WHEEL = "Wheel-Version: 1.0\nGenerator: headroom\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


class NoPackage(ValueError):
    """The head cannot be packaged. The message says why."""


@dataclass(frozen=True)
class Package:
    head: Head
    manifests: list[Manifest]

    @property
    def module(self) -> str:
        return re.sub(r"[^a-z0-9]+", "_", f"head_{self.head.target.name.lower()}").rstrip("_")

    @cached_property
    def version(self) -> str:
        """Return the head's number with a hash, since pip must tell two portals' heads of the same number apart."""
        digest = hashlib.sha256(
            json.dumps([self.head.kernels, self._checked(), self.failures], sort_keys=True).encode()
        ).hexdigest()
        return f"{self.head.number}+h{digest[:8]}"

    @property
    def filename(self) -> str:
        return f"{self.module}-{self.version}-py3-none-any.whl"

    @property
    def folders(self) -> list[str]:
        """Return the name of each kernel's folder under `kernels/`."""
        return [f"{number:02}_{manifest.operator}" for number, manifest in enumerate(self.manifests, 1)]

    @property
    def newest_folders(self) -> list[str]:
        """Return the folders of the last submission, which has several if it is a change."""
        return self.folders[-len(self.head.submissions[-1].manifest.parts) :]

    @cached_property
    def ranges(self) -> list[CheckedRange]:
        """Return the range in which each kernel serves."""
        ranges = [self.head.checks_of(each).range_of(each, self.head.target) for each in self.head.submissions]
        return [part for each in ranges for part in each.parts.values() or [each]]

    @cached_property
    def failures(self) -> list[str]:
        """Return a sentence for each kernel that has failed a recheck."""
        return [
            f"The {_kind(each.manifest)} “{each.manifest.title}” failed a recheck, and still serves. {failure}"
            for each in self.head.submissions
            if (failure := self.head.checks_of(each).failure)
        ]

    def install_ranges(self, folder: Path) -> None:
        """Give this head's ranges to a wheel of the same kernels, which is installed there and has served nothing."""
        (folder / self.module / _CHECKED).write_text(self._checked(), encoding="utf-8")

    def install(self, folder: Path) -> None:
        """Leave in a folder what pip would leave in site-packages. The wheel is pure Python, and has no scripts."""
        with zipfile.ZipFile(io.BytesIO(self.wheel())) as archive:
            archive.extractall(folder)

    def wheel(self) -> bytes:
        info, readme = f"{self.module}-{self.version}.dist-info", self._readme()
        texts = {f"{self.module}/{name}": text for name, text in (self._code() | {"README.md": readme}).items()}
        texts |= {f"{info}/METADATA": f"{self._metadata()}\n\n{readme}", f"{info}/WHEEL": _WHEEL}
        texts[f"{info}/entry_points.txt"] = (
            f"[vllm.general_plugins]\n{self.module} = {self.module}.vllm.plugin:register\n"
        )
        rows = [(name, f"sha256={_digest(text)}", len(text.encode())) for name, text in texts.items()]
        csv.writer(record := io.StringIO()).writerows([*rows, (f"{info}/RECORD", "", "")])
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, text in (texts | {f"{info}/RECORD": record.getvalue()}).items():
                member = zipfile.ZipInfo(name)
                member.external_attr = 0o644 << 16
                archive.writestr(member, text, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    def _code(self) -> dict[str, str]:
        runtime = sorted(_RUNTIME.rglob("*.py"))
        code = {each.relative_to(_RUNTIME).as_posix(): each.read_text(encoding="utf-8") for each in runtime}
        code["__init__.py"] = code.pop("interface.py")
        for engine in (TRANSFORMERS, VLLM):  # All of them, since a survey seats stand-ins where a head has no kernel.
            seats = operators.files(f"{engine}_seat.py")
            code |= {f"{engine}/seats/{name}.py": path.read_text(encoding="utf-8") for name, path in seats.items()}
        kernels = [_kernel_fields(*each, self.head.target) for each in zip(self.folders, self.manifests, strict=True)]
        for kernel, content in zip(kernels, self.head.parts, strict=True):
            code |= {f"kernels/{kernel['folder']}/{name}": text for name, text in sorted(content.files.items())}
        head = {
            "name": self.head.name,
            "block_tokens": BLOCK_TOKENS,
            "vllm_releases": VLLM_RELEASES,
            "failures": self.failures,
            "kernels": kernels,
        }
        return code | {"head.json": json.dumps(head, indent=1), _CHECKED: self._checked()}

    def _checked(self) -> str:
        ranges = zip(self.folders, self.ranges, strict=True)
        return json.dumps({folder: dict(each.model_dump(), description=str(each)) for folder, each in ranges}, indent=1)

    def _metadata(self) -> str:
        has_triton = any(manifest.language == "triton" for manifest in self.manifests)
        fields = {
            "Metadata-Version": "2.1",
            "Name": self.module.replace("_", "-"),
            "Version": self.version,
            "Summary": "Reviewed kernels for vLLM and transformers",
            "Requires-Python": ">=3.11",
            "Description-Content-Type": "text/markdown",
        }
        # An engine brings its own torch and transformers, which installing a head must not replace.
        requires = (
            [] if self.head.target.seats_in_vllm else ["torch>=2.11", _TRANSFORMERS, *["triton>=3.6"] * has_triton]
        )
        lines = [*fields.items(), *(("Requires-Dist", each) for each in requires)]
        return "\n".join(f"{key}: {value}" for key, value in lines)

    def _readme(self) -> str:
        target, template = self.head.target, files("runner.export").joinpath("README.md.in")
        return Template(template.read_text(encoding="utf-8")).substitute(
            head=self.head.name,
            module=self.module,
            releases=f"{VLLM_RELEASES[0]} to {VLLM_RELEASES[-1]}",
            setting=f"{_line(target.model.label)} in {target.dtype} on {_line(target.hardware.label)}",
            failures="".join(f"\n**Warning.** {_line(each)}\n" for each in self.failures),
            kernels="\n".join(map(_row, self.manifests, self.ranges)),
        )


def package_of(head: Head) -> Package:
    """Return the head's package, or raise NoPackage."""
    try:
        manifests = [content.manifest for content in head.parts]
    except (ManifestError, SubmissionError) as error:
        raise NoPackage(f"{head.name} holds something that is not a kernel: {error}") from None
    if head.target.takes_patches or any(isinstance(manifest, PatchManifest) for manifest in manifests):
        raise NoPackage(f"{head.name} holds patches to an engine, and a wheel holds only kernels.")
    return Package(head, manifests)


def why_no_seat(spec: Spec) -> str:
    """Say why a transformers model has no seat for the operator. The result is empty if it has one."""
    if TRANSFORMERS in spec.seats:
        return ""
    return (
        "a model on one device calls no collective" if spec.transport else "transformers has no module that computes it"
    )


def _kind(manifest: Manifest) -> str:
    return "change" if manifest.is_change else f"{manifest.operator} kernel"


def _kernel_fields(folder: str, manifest: Manifest, target: Target) -> dict[str, Any]:
    """Return the fields of a `runtime.dispatch.Kernel`."""
    spec, envelope = manifest.spec, manifest.envelope
    in_vllm = spec.seats.get(VLLM, Seat())
    return {
        "operator": manifest.operator,
        "title": manifest.title,
        "folder": folder,
        "language": manifest.language,
        "entry": manifest.entry,
        "no_seat": why_no_seat(spec),
        "sites": in_vllm.sites,
        "in_place": in_vllm.in_place,
        "is_padded": in_vllm.is_padded,
        "arguments": spec.arguments,
        "tensors": dict(spec.tensors),
        "own_dtypes": dict(spec.own_dtypes),
        "any_rank": spec.any_rank,
        "written": [name for name in spec.outputs if name in spec.arguments],
        **envelope.model_dump(include={"dtypes", "layouts", "hardware", "mutates", "takes_out", "without", "dims"}),
        **envelope.model_dump(include={"scalars"}),
        "aligned": envelope.aligned,
        "checked_for_vllm": target.seats_in_vllm,
        "variants": {switch: getattr(envelope.variants, switch) for switch in spec.variants},
    }


def _row(manifest: Manifest, checked: CheckedRange) -> str:
    envelope = manifest.envelope
    limits = [
        f"{dim} {key.replace('_', ' ')} {value}"
        for dim, each in envelope.dims.items()
        for key, value in each.model_dump(exclude_defaults=True).items()
    ]
    switches = [f"{name} = {value}" for name, value in envelope.variants.model_dump(exclude_defaults=True).items()]
    switches += [f"without {feature}" for feature in envelope.without] + ["aligned"] * envelope.aligned
    switches += [f"{name} = {only:g}" for name, only in envelope.scalars.items()]
    promise = "; ".join([", ".join(envelope.dtypes), ", ".join(envelope.hardware), *limits, *switches])
    place = f"**None:** {why}" if (why := why_no_seat(manifest.spec)) else manifest.spec.seats[TRANSFORMERS].place
    call = f"`{manifest.operator}({', '.join(manifest.spec.arguments)})`"
    return f"| {call} | {_line(manifest.title)} | {_line(promise)} | {_line(str(checked))} | {place} |"


def _line(text: str) -> str:
    return re.sub(r"[\\`*\[\]|<]", r"\\\g<0>", " ".join(text.split()))


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()
