"""Form parts that several pages share."""

from collections.abc import Iterable

from django import forms
from django.forms.renderers import TemplatesSetting

ANY = ("", "Any")


class Renderer(TemplatesSetting):
    field_template_name = "field.html"


def day(label: str) -> forms.DateField:
    problem = {"invalid": "Write the date as YYYY-MM-DD."}
    widget = forms.DateInput({"type": "date"})
    return forms.DateField(
        label=label, required=False, input_formats=["%Y-%m-%d"], widget=widget, error_messages=problem
    )


def choice(choices: Iterable[tuple[str, str]]) -> forms.ChoiceField:
    problem = {"invalid_choice": "Choose one from the list."}
    return forms.ChoiceField(choices=[ANY, *choices], required=False, error_messages=problem)


class PeriodForm(forms.Form):
    since = day("From")
    until = day("To")

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", "The period ends before it starts. Swap the dates.")
