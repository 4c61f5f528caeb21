"""Fetches a model's config from Hugging Face."""

from pathlib import Path

import httpx
from huggingface_hub import errors, hf_hub_download

from kernels.model_config import MAX_BYTES
from kernels.text import open_text

_INSTEAD = "Upload its config.json instead, with random weights."


class Unavailable(Exception):
    """The config could not be fetched. The message says why, and what to do."""


def fetch_config(repository: str) -> str:
    """Return the text of a repository's config.json. Raises Unavailable."""
    try:
        with open_text(Path(hf_hub_download(repository, "config.json")).open("rb"), errors="replace") as file:
            return file.read(MAX_BYTES + 1)
    except errors.HFValidationError:
        raise Unavailable("Write the name as on Hugging Face, such as Qwen/Qwen3-8B.") from None
    except errors.GatedRepoError:
        raise Unavailable(f"{repository} is gated, and this portal has no HF_TOKEN with access. {_INSTEAD}") from None
    except errors.RepositoryNotFoundError:
        raise Unavailable(f"Hugging Face has no model {repository}, or it is private.") from None
    except errors.RemoteEntryNotFoundError:
        raise Unavailable(f"{repository} has no config.json.") from None
    except (OSError, httpx.HTTPError) as error:
        cause = error.__cause__ or error
        if isinstance(cause, errors.HfHubHTTPError):
            status = cause.response.status_code
            raise Unavailable(f"Hugging Face answered {status} for {repository}. Check the name. {_INSTEAD}") from None
        raise Unavailable(f"Hugging Face cannot be reached from this portal. {_INSTEAD}") from None
