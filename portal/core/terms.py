"""Explains Headroom's own terms where a page uses them. The glossary in the manual has the longer definitions."""

import re

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

register = template.Library()

MEANINGS = {
    "baseline": "What a kernel is measured against: the stock engine, plus the kernels accepted for this target.",
    "candidate": "The baseline with the submitted kernel added.",
    "ceiling": "The most that the whole server can gain from this kernel: 1 / (1 − f + f / s), by Amdahl's law.",
    "checked range": "The largest sizes at which the kernel was right. Larger calls are left to the engine.",
    "claim": "The author's prediction, made before measuring: the share, the local speedup and the risks.",
    "contract": "An operator's definition of correct: its float64 reference, its tolerance and its hard inputs.",
    "control": "An operator broken on purpose. If the test cases miss it, they are too weak to judge a kernel.",
    "doubling": "The share is the time that is added when the operator runs twice.",
    "eligible": "It passed every check, serving included, so a reviewer may accept it.",
    "envelope": "The dtypes, layouts, sizes and GPUs that a kernel promises to handle. It serves only those.",
    "falsifier": "The observation that would show the claim to be wrong.",
    "fidelity": "How close the served model's logits stay to those of a float32 copy fed the same tokens.",
    "former decoder": "A decoder in plain PyTorch that earlier releases served. Its gains say nothing about vLLM.",
    "gain": "Output tokens per second with the kernel, divided by those of the baseline.",
    "guard": "A further workload, such as one request or a long context, that a kernel must not slow down.",
    "incomplete": "No check has failed, but some have not run or were too noisy to decide.",
    "invalid": "The machine or the target broke the run. That is not held against the kernel.",
    "latency bar": "The target's limit on the time to the first token, or on the time for each further one, at p90.",
    "lesson": "The conclusion of a rejection, which a reviewer has pinned to its operator's page.",
    "local speedup": "How much faster the kernel makes its own operator: s in the ceiling.",
    "margin": "The least gain that a target demands of a speedup. The whole confidence interval must lie above it.",
    "plumbing": "The PyTorch calls that a wrapper may make, such as allocating, viewing and copying.",
    "removal": "The share is the time that the model saves when the operator is left out.",
    "runner": "A process, usually with one GPU, that takes jobs from this portal and runs the checks.",
    "seat": "The place in an engine where an operator is called, and where a kernel replaces the engine's code.",
    "share": "The operator's fraction of the serving time: f in the ceiling.",
    "slice": "The first layers of a model that is too large for the card, with every kind of layer and its shapes.",
    "stale": "It was timed on an earlier baseline, and must be measured again before it can be accepted.",
    "survey": "A measurement of where the baseline's serving time goes, operator by operator.",
    "target": "A fixed serving scenario: the engine, model, workload, hardware, latency limits and margin.",
    "teacher": "A float32 copy of the model, fed the same tokens, whose logits the served model is compared with.",
}
# In a sentence these are mostly ordinary words, as in "all heads share it" or "an invalid address".
_ORDINARY = ("gain", "incomplete", "invalid", "share", "stale")
_TERM = re.compile(rf"\b({'|'.join(name for name in MEANINGS if name not in _ORDINARY)})s?\b", re.IGNORECASE)


def defined(text: str, meaning: str) -> SafeString:
    """Show the text, with its meaning on hover, focus or touch."""
    return format_html('<dfn tabindex="0" aria-description="{}">{}</dfn>', meaning, text)


@register.simple_tag
def term(name: str, text: str = "") -> SafeString:
    return defined(text or name, MEANINGS[name.lower()])


@register.simple_tag
def verdict(name: str, text: str = "") -> str:
    """Show a verdict as a term, unless it needs no explaining."""
    return term(name, text) if name in MEANINGS else text or name


@register.filter
def explained(sentence: str) -> SafeString:
    """Escape a sentence that Headroom wrote, and explain the first use of each term in it."""
    seen = set()

    def explain(found: re.Match[str]) -> str:
        if (name := found[1].lower()) in seen:
            return found[0]
        seen.add(name)
        return term(name, found[0])

    return mark_safe(_TERM.sub(explain, escape(sentence)))
