"""Form parts that several pages share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting
from django.utils.choices import CallableChoiceIterator

ANY = ("", "Any")


class Renderer(TemplatesSetting):
    field_template_name = "field.html"


class SelectOrOther(forms.Select):
    """A list of the known values, and a box for any other. A value that is not in the list is added to it."""

    template_name = "select_or_other.html"

    def __init__(self, known: Callable[[], Iterable[tuple[str, Any]]]) -> None:
        super().__init__()
        self.choices = CallableChoiceIterator(lambda: [("", "Not said"), *known()])

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        context = super().get_context(name, value, attrs)
        widget = context["widget"]
        if value and not any(option["selected"] for _, options, _ in widget["optgroups"] for option in options):
            widget["optgroups"].append((None, [self.create_option(name, value, value, True, 0)], 0))
        widget["maxlength"] = widget["attrs"].pop("maxlength", None)
        return context

    def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> Any:
        return data.get(f"{name}_other", "").strip() or data.get(name)


def day(label: str) -> forms.DateField:
    problem = {"invalid": "Write the date as YYYY-MM-DD."}
    widget = forms.DateInput({"type": "date"})
    return forms.DateField(
        label=label, required=False, input_formats=["%Y-%m-%d"], widget=widget, error_messages=problem
    )


def choice(choices: Iterable[tuple[str, str]], label: str | None = None) -> forms.ChoiceField:
    problem = {"invalid_choice": "Choose one from the list."}
    return forms.ChoiceField(label=label, choices=[ANY, *choices], required=False, error_messages=problem)


class PeriodForm(forms.Form):
    since = day("From")
    until = day("To")

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", "The period ends before it starts. Swap the dates.")
