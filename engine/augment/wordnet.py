"""Synonyms and word classes from WordNet, read by NLTK from its own copy or from Debian's."""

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
    "Install it with `sudo apt-get install wordnet-base`. Without root, run `apt-get download wordnet-base && "
    "dpkg -x wordnet-base_*.deb ~/wordnet`, and set WNSEARCHDIR=~/wordnet/usr/share/wordnet. Or copy NLTK's "
    "corpora/wordnet.zip from another machine into ~/nltk_data/corpora/."
)
_DOWNLOAD_TIMEOUT_SECONDS = 20
_LEXICOGRAPHER_FILES = 45
_CLASSES = {"n": "noun", "v": "verb", "a": "adjective", "r": "adverb"}
_one_thread = threading.Lock()  # NLTK's reader seeks in shared files.


def synonyms(word: str) -> tuple[str, ...]:
    with _one_thread:
        return _look_up(word)


def word_class(word: str) -> str | None:
    """That of the lower-case word's most frequent sense, whatever its sentence. None if WordNet lacks the word."""
    with _one_thread:
        return _commonest_class(word)


def find_wordnet() -> Any:
    """Where WordNet is, as NLTK names places. It is downloaded if no copy is installed."""
    reason = None if installed_wordnet() else _download()
    if not (found := installed_wordnet()):
        cause = f"sr, ri and edit_words need WordNet, which is not installed and could not be downloaded ({reason})."
        raise InputError(cause, INSTALL_WORDNET)
    return found


def installed_wordnet() -> Any:
    import nltk

    for resource in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        with suppress(LookupError):
            return nltk.data.find(resource)
    folder = Path(os.environ.get("WNSEARCHDIR") or DEBIAN_FOLDER).expanduser()
    if not (folder / "data.noun").is_file():
        return None
    if str(folder) not in nltk.data.path:  # NLTK opens files only under these.
        nltk.data.path.append(str(folder))
    return nltk.data.FileSystemPathPointer(str(folder))


def _download() -> str:
    """Returns what NLTK said, which is the reason if it failed."""
    import nltk

    usual_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_DOWNLOAD_TIMEOUT_SECONDS)  # NLTK sets none, and a firewall may never answer.
    try:
        nltk.download("wordnet", quiet=True, print_error_to=(said := io.StringIO()))
        return " ".join(said.getvalue().replace("[nltk_data]", "").split()) or "NLTK gave no reason"
    except (OSError, ValueError, SyntaxError) as error:  # A proxy's page in place of the index is a SyntaxError.
        return f"{type(error).__name__}: {error}"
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


@cache
def _commonest_class(word: str) -> str | None:
    reader = _reader()
    senses = [
        (lemma.count(), name)
        for letter, name in _CLASSES.items()
        for form in reader._morphy(word, letter)  # `morphy` gives only the first form: for "saw", not "see".
        for lemma in reader.lemmas(form, letter)
    ]
    return max(senses, key=lambda sense: sense[0])[1] if senses else None
