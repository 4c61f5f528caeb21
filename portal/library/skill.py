"""Exports the catalog and the pinned lessons as an Agent Skills folder (https://agentskills.io/specification)."""

import io
import shutil
import zipfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from django.template.loader import render_to_string
from django.utils.text import slugify

from kernels import operators, submission
from kernels.text import visible
from knowledge import catalog, svg
from portal.library.checks import RUNG_ARTICLES
from portal.rejections import lessons

NAME = "headroom-kernels"
"""The specification wants the folder to have the skill's name."""


def files(site: str) -> dict[str, str]:
    """Return the text of each file by its path. `site` is the portal's address, or empty if it has none yet."""
    by_operator = defaultdict(list)
    for lesson in lessons.pinned():
        for operator in dict.fromkeys(name for each in lesson.operators for name in operators.belongs_to(each)):
            if operator not in operators.fusions():
                by_operator[slugify(operator)].append(lesson)
    context = {"name": NAME, "site": site, "sections": catalog.sections(), "lessons": sorted(by_operator.items())}
    found: dict[str, str] = {
        "SKILL.md": render_to_string("library/skill/SKILL.md", context | {"rungs": RUNG_ARTICLES}),
        "references/contracts/operators.md": render_to_string(
            "library/skill/operators.md",
            {
                "specs": [(operators.spec(name), catalog.about(name)[0]) for name in operators.names()],
                "fusions": operators.fusions(),
            },
        ),
    }
    for slug, article in catalog.articles().items():
        found[f"references/{slug}.md"] = render_to_string("library/skill/article.md", {"article": article})
    for name, pinned in by_operator.items():
        shown = {"operator": name, "lessons": pinned, "site": site}
        found[f"references/lessons/{name}.md"] = visible(render_to_string("library/skill/lessons.md", shown))
    for name, path in catalog.current().figures.items():
        with suppress(catalog.CatalogError):  # The catalog's check has already warned of this figure.
            found[f"figures/{name}.svg"] = svg.sanitise(path)
    for name, text in submission.from_folder(operators.examples("rms_norm")["triton"]).files.items():
        found[f"assets/example/{name}"] = text
    return found


def zipped(site: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files(site).items():
            archive.writestr(f"{NAME}/{name}", text)
    return buffer.getvalue()


def write(parent: Path, site: str) -> Path:
    """Write the skill. It replaces an earlier export, so that unpinned lessons go, but never any other folder."""
    folder, contents = parent / NAME, files(site)
    if folder.exists() and any(folder.iterdir()):
        manifest = folder / "SKILL.md"
        if not manifest.is_file() or b"generator: headroom" not in manifest.read_bytes():
            raise FileExistsError(f"{folder} exists, and is not an earlier export")
        for written in ("references", "figures"):
            shutil.rmtree(folder / written, ignore_errors=True)
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder
