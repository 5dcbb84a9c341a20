"""Getting a model's files from the Hugging Face Hub, or from its cache on this machine."""

from contextlib import suppress
from pathlib import Path

from engine.errors import InputError
from engine.offline import NotDownloaded, check_download_allowed

# Pickles and code are never fetched, so they can never be run.
MODEL_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors", "chat_template.jinja"]
# The files that loading needs. A cache that transformers has filled holds only these, not all of MODEL_FILES.
FILES_TO_LOAD = [
    "config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "chat_template.jinja",
    "*.model",
]


def cached_snapshot(repository: str, revision: str | None) -> Path | None:
    """The model's folder in the cache, unless it is absent or the Hub's listing shows that a needed file is missing."""
    from huggingface_hub import errors, snapshot_download

    try:
        folder = snapshot_download(
            repository, revision=revision, allow_patterns=FILES_TO_LOAD, ignore_patterns="*/*", local_files_only=True
        )
    except (errors.LocalEntryNotFoundError, errors.HFValidationError):
        return None
    return Path(folder)


def download_snapshot(repository: str, revision: str | None) -> Path:
    """Download the model's files that the Hub's cache lacks, and return the model's folder in the cache."""
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    try:
        validate_repo_id(repository)  # A name that no model can have is an error even offline.
        check_download_allowed(f"The model {repository!r}")
        folder = snapshot_download(repository, revision=revision, allow_patterns=MODEL_FILES, ignore_patterns="*/*")
    except NotDownloaded:
        raise
    except errors.GatedRepoError:
        raise InputError(
            f"The model {repository!r} is gated.",
            f"Ask for access at https://huggingface.co/{repository}, and then run `hf auth login`.",
        ) from None
    except (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        at_revision = f" at revision {revision}" if revision else ""
        raise InputError(
            f"There is no model {repository!r}{at_revision}, as a folder or on the Hugging Face Hub.",
            "Check its name; for a private model, run `hf auth login`. To use one of your runs, give --from.",
        ) from None
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        message = str(error.__cause__ or error).strip() or type(error).__name__
        cause = message.splitlines()[0].rstrip(".")
        raise InputError(
            f"The model {repository!r} is not a folder, is not in the cache, and could not be downloaded ({cause}).",
            "Check its name and the network, or name a folder that holds it. To use one of your runs, give --from.",
        ) from None
    return Path(folder)


def find_safetensors_revision(repository: str) -> str | None:
    """The revision in which the Hub's bot has converted a model's pickled weights to safetensors, if there is one."""
    import huggingface_hub

    with suppress(Exception):  # If the Hub cannot be asked, the caller reports the missing weights itself.
        pull_requests = huggingface_hub.get_repo_discussions(
            repository, author="SFconvertbot", discussion_type="pull_request"
        )
        return next(request.git_reference for request in pull_requests)
    return None
