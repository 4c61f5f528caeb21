"""axe on every page: light on a desk, and dark on a phone."""

import html
import re
from collections import Counter
from urllib.parse import urldefrag, urljoin, urlsplit

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.urls import URLResolver, get_resolver, resolve

from tests.people import browser
from tests.system.sample_data import furnish

pytestmark = pytest.mark.slow

# Only these rules depend on the colours or the width, so the second look needs no others.
BY_LOOK = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]
LOOKS = (("light", 1280, {}), ("dark", 360, {"runOnly": BY_LOOK}))
FULLEST = ["/", "/reviews/1/", "/reviews/1/compare/", "/targets/tiny-cpu/", "/targets/tiny-cpu/heads/1/"]
UNLINKED = ["/search/?q=rmsnorm", "/search/?q=zzzz", "/insights/?since=x", "/no/such/page/", "/accounts/join/used/"]


@pytest.fixture
def pages(transactional_db):
    """Each with the cookie to see it by. The crawl comes first, as Django will not query beside a running browser."""
    admin, invitation, elsewhere = furnish()
    session = browser(admin)
    inside, outside = crawl(session, [*FULLEST, *UNLINKED]), ["/", "/reviews/1/", "/accounts/login/", invitation]
    inside += unvisited(session, [*inside, *outside])
    admin.notifications.update(is_read=False)  # The crawl has followed them.
    inside.append(elsewhere.get_absolute_url())
    return [(path, session.cookies["sessionid"].value) for path in inside] + [(path, "none") for path in outside]


def crawl(client, paths):
    """Every review, as each is in another state, and of other pages one for each route, with a query and without."""
    found, seen = [], Counter()
    for path in paths:
        address = urlsplit(path)
        if seen[path] or address.netloc or address.path.startswith(("/static/", "/admin/")):
            continue
        route = path if path in UNLINKED else resolve(address.path).route
        is_review = route == "reviews/<int:pk>/" and not address.query
        kind = (path if is_review else route, bool(address.query))
        seen.update([path, kind])
        if seen[kind] == 1 and is_page(response := client.get(path)):
            found.append(path)
            links = re.findall(r'<a [^>]*href="([^"]+)"', response.text)
            paths += [urldefrag(urljoin(path, html.unescape(link))).url for link in links]
    return found


def is_page(response):
    assert response.status_code < 500
    return not response.streaming and b"<html" in response.content[:200]


def unvisited(client, paths):
    """A page of each route that the crawl never reached."""

    def routes(resolver, prefix=""):
        for each in resolver.url_patterns:
            route = f"{prefix}{each.pattern}"
            yield from routes(each, route) if isinstance(each, URLResolver) else [route]

    def example(route):
        return "/" + re.sub(r"<.*?>", "1", route.replace("targets/<str:name>", "targets/tiny-cpu"))

    visited = {resolve(urlsplit(path).path).func for path in paths if path not in UNLINKED}
    others = [example(route) for route in routes(get_resolver()) if not route.startswith(("admin/", "api/"))]
    others = [path for path in others if resolve(path).func not in visited]
    return [path for path in others if (response := client.get(path)).status_code == 200 and is_page(response)]


def serious(page, **options):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    run = "async options => (await axe.run(options)).violations"
    violations = page.evaluate(run, {"resultTypes": ["violations"], **options})
    grave = [each for each in violations if each["impact"] in ("serious", "critical")]
    return [f"{each['id']}: {node['html']}" for each in grave for node in each["nodes"][:3]]


def test_axe_sees_a_fault(page):
    page.set_content('<p style="color: #ccc">Faint</p>')
    assert "color-contrast" in serious(page, runOnly=BY_LOOK)[0]


def test_no_page_has_a_serious_finding_or_overflows_a_phone(pages, live_server, page):
    findings = []
    for path, session in pages:
        page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
        page.goto(live_server.url + path)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for scheme, width, options in LOOKS:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 900})
            findings += [f"{path} {scheme} {finding}" for finding in serious(page, **options)]
            if page.evaluate("document.documentElement.scrollWidth") > width:
                findings.append(f"{path} is wider than {width} px")
    assert not findings, "\n".join(findings)
