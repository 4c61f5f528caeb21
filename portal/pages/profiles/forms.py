"""The form that uploads a profile."""

from django import forms
from django.core.files.uploadedfile import UploadedFile

from portal.profiles.services import MAX_UPLOAD_BYTES
from portal.targets.queries import all_targets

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
        help_text="Optional. A claim that starts from this profile will name it.",
    )

    def clean_file(self) -> "UploadedFile[bytes]":
        file: UploadedFile[bytes] = self.cleaned_data["file"]
        if (file.size or 0) > MAX_UPLOAD_BYTES:
            raise forms.ValidationError(_TOO_LARGE)
        return file
