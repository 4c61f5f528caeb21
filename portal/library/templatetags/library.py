import re

from django.template import Library
from django.urls import reverse

from portal.library.checks import RUNG_ARTICLES
from runner.results.ladder import Rung

register = Library()


@register.filter
def explanation_url(rung: Rung) -> str:
    return f"{reverse('article', args=[RUNG_ARTICLES[rung]])}#{rung}" if rung in RUNG_ARTICLES else ""


@register.filter
def literal(text: str) -> str:
    """Escape text as one line of Markdown, with no link, image or tag. Names such as rms_norm stay searchable."""
    return re.sub(r"[\\`*\[<$]|^[#>+~-]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
