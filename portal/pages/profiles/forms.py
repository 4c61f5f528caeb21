"""The forms that upload a profile, and assign its kernels."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from kernels import operators
from portal.profiles.models import Profile
from portal.profiles.services import MAX_UPLOAD_BYTES
from portal.targets.queries import all_targets
from runner.profiles.assignments import NO_OPERATOR

_TOO_LARGE = f"The file is over {MAX_UPLOAD_BYTES >> 30} GiB. Compress it with gzip, or record fewer steps."


class UploadForm(forms.Form):
    file = forms.FileField(
        label="Profile",
        help_text=f"A PyTorch trace, or CSV from nsys stats or ncu. Plain or gzip, up to {MAX_UPLOAD_BYTES >> 30} GiB.",
        widget=forms.FileInput({"data-max-bytes": MAX_UPLOAD_BYTES, "data-too-large": _TOO_LARGE}),
    )
    title = forms.CharField(max_length=200, required=False, help_text="Optional. By default, the file's name.")
    target = forms.ChoiceField(
        choices=lambda: [("", "None"), *((name, name) for name in all_targets())],
        required=False,
        help_text="Optional. Claims from this profile will name it, if it calls their operator.",
    )

    def clean_file(self) -> "UploadedFile[bytes]":
        file: UploadedFile[bytes] = self.cleaned_data["file"]
        if (file.size or 0) > MAX_UPLOAD_BYTES:
            raise forms.ValidationError(_TOO_LARGE)
        return file


class KernelsForm(forms.Form):
    kernels = forms.TypedMultipleChoiceField(
        coerce=int,
        error_messages={"required": "Tick at least one kernel.", "invalid_choice": "This profile has no such kernel."},
    )

    def __init__(self, profile: Profile, *args: Any) -> None:
        super().__init__(*args)
        field: Any = self.fields["kernels"]
        field.choices = [(place, place) for place in range(len(profile.breakdown.kernels))]


class AssignForm(KernelsForm):
    operator = forms.ChoiceField(
        choices=[("", "Choose…"), *((name, name) for name in operators.names()), (NO_OPERATOR, "No operator")],
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose an operator from the list."),
    )
