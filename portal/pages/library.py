"""Serves the knowledge catalog as pages, as Markdown and as a zipped skill."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from knowledge import catalog, svg
from knowledge.catalog import Article
from knowledge.markup import Document
from portal.core import links
from portal.library import skill


def index(request: HttpRequest) -> HttpResponse:
    context = {"sections": catalog.sections(), "hardware": catalog.HARDWARE, "models": catalog.MODELS}
    return render(request, "library/index.html", context)


def article(request: HttpRequest, slug: str) -> HttpResponse:
    found = _find(slug)
    document = Document(found.markdown)
    section = next(each for each in catalog.sections() if each.kind == found.kind)
    context = {
        "article": found,
        "section": section,
        "following": section.articles[section.articles.index(found) + 1 :][:1],
        "hubs": [
            *((name, reverse("operator", args=[name])) for name in found.operators),
            *((catalog.HARDWARE[key], reverse("hardware", args=[key])) for key in found.hardware),
            *((catalog.MODELS[key], reverse("model", args=[key])) for key in found.models),
        ],
        "headings": [heading for heading in document.headings() if heading.level <= 3],
        "body": document.html(lambda other: reverse("article", args=[other]), catalog.current().figures),
    }
    return render(request, "library/article.html", context)


def markdown(request: HttpRequest, slug: str) -> HttpResponse:
    return HttpResponse(_find(slug).markdown, content_type="text/markdown; charset=utf-8")


def figure(request: HttpRequest, name: str) -> HttpResponse:
    try:
        drawing = svg.sanitise(catalog.current().figures[name])
    except (KeyError, catalog.CatalogError):
        raise Http404 from None
    policy = "default-src 'none'; sandbox"
    return HttpResponse(drawing, content_type="image/svg+xml", headers={"Content-Security-Policy": policy})


def llms(request: HttpRequest) -> HttpResponse:
    context = {"sections": catalog.sections(), "site": _site(request)}
    return render(request, "library/llms.txt", context, content_type="text/plain; charset=utf-8")


def skill_zip(request: HttpRequest) -> HttpResponse:
    disposition = {"Content-Disposition": f'attachment; filename="{skill.NAME}.zip"'}
    return HttpResponse(skill.zipped(_site(request)), content_type="application/zip", headers=disposition)


def _site(request: HttpRequest) -> str:
    return links.absolute("/", request).rstrip("/")


def _find(slug: str) -> Article:
    if slug not in catalog.articles():
        raise Http404
    return catalog.articles()[slug]
