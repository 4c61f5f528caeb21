from django import forms

from kernels import operators
from knowledge import catalog


def _choice(label: str, anything: str, choices: dict[str, str]) -> forms.ChoiceField:
    problem = {"invalid_choice": "Choose one from the list."}
    return forms.ChoiceField(label=label, choices={"": anything} | choices, required=False, error_messages=problem)


class FocusForm(forms.Form):
    operator = _choice("I am working on", "any operator", {name: name for name in operators.names()})
    model = _choice("for", "any model", catalog.MODELS)
    hardware = _choice("on", "any hardware", catalog.HARDWARE)
