"""Synonyms from WordNet, read by NLTK from its own copy or from Debian's."""

import io
import os
import socket
import threading
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from engine.errors import InputError

DEBIAN_FOLDER = Path("/usr/share/wordnet")
INSTALL_WORDNET = (
    "Install it with `sudo apt-get install wordnet-base` or, with a network, `python -m nltk.downloader wordnet`."
)
_DOWNLOAD_TIMEOUT_SECONDS = 20
_LEXICOGRAPHER_FILES = 45
_one_thread = threading.Lock()  # NLTK's reader seeks in shared files.


def synonyms(word: str) -> tuple[str, ...]:
    with _one_thread:
        return _look_up(word)


def find_wordnet() -> Any:
    """Where WordNet is, as NLTK names places. It is downloaded if no copy is installed."""
    found = installed_wordnet() or (_download() and installed_wordnet())
    if not found:
        raise InputError(
            "The operations sr and ri need WordNet, which is not installed and could not be downloaded. "
            + INSTALL_WORDNET
        )
    return found


def installed_wordnet() -> Any:
    import nltk

    for resource in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        with suppress(LookupError):
            return nltk.data.find(resource)
    folder = Path(os.environ.get("WNSEARCHDIR") or DEBIAN_FOLDER)
    if not (folder / "data.noun").is_file():
        return None
    if str(folder) not in nltk.data.path:  # NLTK opens files only under these.
        nltk.data.path.append(str(folder))
    return nltk.data.FileSystemPathPointer(str(folder))


def _download() -> bool:
    import nltk

    usual_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_DOWNLOAD_TIMEOUT_SECONDS)  # NLTK sets none, and a firewall may never answer.
    try:
        return bool(nltk.download("wordnet", quiet=True, print_error_to=io.StringIO()))
    except (OSError, ValueError, SyntaxError):  # A proxy's page in place of the index is a SyntaxError.
        return False
    finally:
        socket.setdefaulttimeout(usual_timeout)


@cache
def _reader() -> Any:
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class EnglishReader(WordNetCorpusReader):  # type: ignore[misc]
        """Does without the two files that Debian leaves out. Neither bears on synonyms."""

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number} unnamed 0\n" for number in range(_LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            return None

    with warnings.catch_warnings(action="ignore"):  # That other languages are missing.
        return EnglishReader(find_wordnet(), None)


@cache
def _look_up(word: str) -> tuple[str, ...]:
    names = {name.replace("_", " ") for synset in _reader().synsets(word) for name in synset.lemma_names()}
    return tuple(sorted(name for name in names if name.lower() != word))
