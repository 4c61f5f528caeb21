import datetime

from django import forms
from django.core.validators import URLValidator
from django.utils import timezone

from kernels import operators
from portal.core.forms import SelectOrOther
from portal.rejections import choices
from portal.rejections.models import Rejection
from portal.workflow.preconditions import MAX_PROSE


def _prose(label: str, rows: int, *, required: bool, help_text: str = "") -> forms.CharField:
    widget = forms.Textarea({"rows": rows})
    return forms.CharField(label=label, max_length=2 * MAX_PROSE, required=required, widget=widget, help_text=help_text)


class ConclusionForm(forms.ModelForm):  # type: ignore[type-arg]
    conclusion = _prose("Conclusion", 4, required=True, help_text="What the next person with this idea should know.")
    retry_when = _prose("Worth retrying when", 2, required=False)

    class Meta:
        model = Rejection
        fields = ["cause", "rung", "conclusion", "retry_when"]
        labels = {"rung": "Deciding check"}


class ExternalRejectionForm(ConclusionForm):
    link = forms.URLField(
        max_length=500,
        assume_scheme="https",
        validators=[URLValidator(["http", "https"], message="The link must start with http:// or https://.")],
        widget=forms.TextInput({"inputmode": "url"}),
        help_text="The pull request, thread or report.",
    )
    operator = forms.ChoiceField(choices=lambda: [("", "Choose one"), *((name, name) for name in operators.names())])
    hypothesis = _prose("What was tried", 2, required=False)
    figures = _prose("Figures reported", 2, required=False, help_text="With units, and what they are compared with.")
    date = forms.DateField(
        required=False, widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"), help_text="If not today."
    )

    class Meta(ConclusionForm.Meta):
        widgets = {"hardware": SelectOrOther(choices.of_hardware), "model": SelectOrOther(choices.of_models)}
        fields = ["title", "link", "operator", "hypothesis", "hardware", "model", "dtype", *ConclusionForm.Meta.fields]
        fields += ["project", "outcome", "figures"]

    def clean_date(self) -> datetime.date | None:
        day: datetime.date | None = self.cleaned_data["date"]
        if day and not datetime.date(2000, 1, 1) <= day <= timezone.now().date():
            raise forms.ValidationError("Give a date between 2000 and today.")
        return day
