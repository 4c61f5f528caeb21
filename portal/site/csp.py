"""The content security policy: a page loads only the portal's own files, and nothing inline runs or styles."""

from urllib.parse import urlsplit

from csp.constants import NONE, SELF


def policy(issuer: str) -> dict[str, dict[str, list[object]]]:
    """Return the directives.

    With single sign-on, forms may lead to any host: browsers apply `form-action` to redirects too, and a provider may
    pass through others.
    """
    elsewhere = sorted({"https:", f"{urlsplit(issuer).scheme}:"}) if issuer else []
    own: dict[str, list[object]] = {name: [SELF] for name in ("script-src", "style-src", "img-src", "connect-src")}
    none: dict[str, list[object]] = {name: [NONE] for name in ("default-src", "base-uri", "frame-ancestors")}
    return {"DIRECTIVES": {**none, **own, "form-action": [SELF, *elsewhere]}}
