"""The base of every stored record, and text that is safe to store and show."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


def printable(text: str) -> str:
    """Text that may quote a kernel, without what would upset a terminal or a database."""
    return "".join(char if char.isprintable() or char in "\n\t" else "\ufffd" for char in text[:20_000])


Text = Annotated[str, AfterValidator(printable)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)
