from django import forms

from portal.notifications.models import Webhook
from portal.reviews.models import Event


class WebhookForm(forms.ModelForm):  # type: ignore[type-arg]  # Generic only in the stubs.
    url = forms.URLField(label="Address", max_length=500, assume_scheme="https")
    kinds = forms.MultipleChoiceField(
        label="Events",
        choices=[(kind, kind) for kind in Event.Kind.values],
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="Tick none to get them all.",
    )

    class Meta:
        model = Webhook
        fields = ["url", "kinds"]
