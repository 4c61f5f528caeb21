"""Sanitises SVG figures, so that they can run nothing and fetch nothing, whether inlined or served as files."""

import re
from pathlib import Path
from xml.etree import ElementTree

import nh3

from knowledge.catalog import CatalogError, read

_TAGS = {"svg", "g", "defs", "title", "desc", "marker", "pattern", "clipPath", "linearGradient", "stop", "use"}
_TAGS |= {"path", "rect", "circle", "ellipse", "line", "polyline", "polygon", "text", "tspan"}
_PAINT = {"fill", "fill-opacity", "fill-rule", "opacity", "clip-path", "stop-color", "stop-opacity", "stroke"}
_PAINT |= {f"stroke-{each}" for each in ("width", "opacity", "dasharray", "linecap", "linejoin")}
_PAINT |= {f"font-{each}" for each in ("family", "size", "style", "weight")}
_PAINT |= {"text-anchor", "dominant-baseline", "baseline-shift", "marker-start", "marker-mid", "marker-end"}
_GEOMETRY = {"x", "y", "x1", "y1", "x2", "y2", "cx", "cy", "dx", "dy", "r", "rx", "ry", "width", "height", "d"}
_GEOMETRY |= {"points", "transform", "viewBox", "offset", "orient", "refX", "refY", "markerWidth", "markerHeight"}
_GEOMETRY |= {"markerUnits", "patternUnits", "patternTransform", "gradientUnits"}


def sanitise(path: Path) -> str:
    """Return the figure with only the elements and attributes that draw.

    Ids get the figure's name in front, since figures share a page with each other and with headings.
    """

    def keep(tag: str, attribute: str, value: str) -> str | None:
        if attribute == "id":
            return f"{path.stem}.{value}"
        if attribute == "href":
            return f"#{path.stem}.{value[1:]}" if value.startswith("#") else None
        if re.search(r"[\\<]|url\((?!#)", value, re.IGNORECASE):
            return None
        return value.replace("url(#", f"url(#{path.stem}.")

    root = _parse(path)
    for node in root.iter():  # To an HTML parser, a stray element can end the drawing early.
        node[:] = [child for child in node if child.tag in _TAGS]
        # The pages' policy allows no style attribute, and each of these properties is an attribute too.
        declarations = (map(str.strip, each.partition(":")) for each in node.get("style", "").split(";"))
        node.attrib |= {name: value for name, _, value in declarations if name in _PAINT}
    drawing = nh3.clean(
        ElementTree.tostring(root, encoding="unicode"),
        tags=_TAGS,
        attributes={"*": {*_PAINT, *_GEOMETRY, "id"}, "use": {"href"}},
        attribute_filter=keep,
    )
    return drawing.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1).replace("&nbsp;", "\xa0")


def dropped_elements(path: Path) -> list[str]:
    """List the elements that `sanitise` drops from the figure."""
    return sorted({node.tag for node in _parse(path).iter()} - _TAGS)


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(read(path))
    except ElementTree.ParseError as error:
        raise CatalogError(f"{path}: not SVG: {error}") from None
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
        node.attrib = {name.rpartition("}")[2]: value for name, value in node.items()}
    if root.tag != "svg" or "viewBox" not in root.attrib:
        raise CatalogError(f"{path}: expected an <svg> with a viewBox")
    return root
