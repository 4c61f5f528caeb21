"""Form fields that read numbers as people type them, each within bounds that keep the arithmetic finite."""

import re
from collections.abc import Mapping
from typing import Any

from django import forms

_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


class Number(forms.Field):
    keyboard = "decimal"

    def __init__(self, label: str, initial: object, least: float, most: float, help_text: str = "") -> None:
        """Make the field. It is optional if its initial value is empty."""
        widget = forms.TextInput({"inputmode": self.keyboard})
        super().__init__(label=label, initial=initial, help_text=help_text, widget=widget, required=initial != "")
        self.least, self.most = least, most

    def to_python(self, value: Any) -> float | None:
        if not (text := str(value or "").strip()):
            return None
        try:
            number = self.read(text)
        except ValueError:
            raise forms.ValidationError(self.rule()) from None
        if not self.least <= number <= self.most:  # NaN fails this too.
            raise forms.ValidationError(self.rule())
        return number

    def read(self, text: str) -> float:
        return float(text)

    def rule(self) -> str:
        return f"Write a number from {self.least:.12g} to {self.most:,.12g}, with a point for decimals."


class Integer(Number):
    keyboard = "numeric"

    def read(self, text: str) -> int:
        return int(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)

    def rule(self) -> str:
        return f"Write a whole number from {self.least:,} to {self.most:,}."


class Ratio(Number):
    def read(self, text: str) -> float:
        return float(text.rstrip("xX×"))


class Fraction(Number):
    def read(self, text: str) -> float:
        return round(float(text[:-1]) / 100, 12) if text.endswith("%") else float(text)

    def rule(self) -> str:
        return f"Write a percentage from {self.least * 100:g}% to {self.most * 100:g}%, as 13% or as 0.13."


def choice(label: str, choices: Mapping[str, str], help_text: str = "") -> forms.ChoiceField:
    """Make a drop-down whose first choice is the default."""
    return forms.ChoiceField(label=label, choices=dict(choices), initial=next(iter(choices)), help_text=help_text)


def switch(label: str, *, initial: bool = False, help_text: str = "") -> forms.TypedChoiceField:
    """Make a yes-or-no drop-down. With a checkbox, a URL could not tell off from left at its default."""
    choices = {"False": "No", "True": "Yes"}
    return forms.TypedChoiceField(
        label=label, choices=choices, coerce="True".__eq__, initial=initial, help_text=help_text
    )
