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
from engine.offline import check_download_allowed

DEBIAN_FOLDER = Path("/usr/share/wordnet")
INSTALL_WORDNET = (
    "Install it with `sudo apt-get install wordnet-base`. Without root, run `apt-get download wordnet-base && "
    "dpkg -x wordnet-base_*.deb ~/wordnet`, and set WNSEARCHDIR=~/wordnet/usr/share/wordnet. Or copy NLTK's "
    "corpora/wordnet.zip from another machine into ~/nltk_data/corpora/."
)
_DOWNLOAD_TIMEOUT_SECONDS = 20
_LEXICOGRAPHER_FILES = 45
_WORD_CLASSES = {"n": "noun", "v": "verb", "a": "adjective", "r": "adverb"}
_reader_lock = threading.Lock()  # NLTK's reader seeks in shared files.


def synonyms(word: str) -> tuple[str, ...]:
    """The synonyms of a lower-case word in all of its senses, sorted."""
    with _reader_lock:
        return _look_up(word)


def word_class(word: str) -> str | None:
    """The part of speech of a lower-case word's most frequent sense, or None if WordNet lacks the word."""
    with _reader_lock:
        return _most_frequent_class(word)


def find_wordnet() -> Any:
    """Return NLTK's pointer to WordNet's files, after downloading them if necessary. Raises if that fails."""
    location = installed_wordnet()
    if location:
        return location
    check_download_allowed("WordNet")
    reason = _download()
    location = installed_wordnet()
    if not location:
        # The augmentations `sr` and `ri` need its synonyms, and the setting `edit_words` its parts of speech.
        cause = f"sr, ri and edit_words need WordNet, which is not installed and could not be downloaded ({reason})."
        raise InputError(cause, INSTALL_WORDNET)
    return location


def installed_wordnet() -> Any:
    """Return NLTK's pointer to an installed WordNet, which may be NLTK's own, in WNSEARCHDIR or Debian's, or None."""
    import nltk

    for resource in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        with suppress(LookupError):
            return nltk.data.find(resource)
    folder = Path(os.environ.get("WNSEARCHDIR") or DEBIAN_FOLDER).expanduser()
    if not (folder / "data.noun").is_file():
        return None
    if str(folder) not in nltk.data.path:  # NLTK opens files only under these folders.
        nltk.data.path.append(str(folder))
    return nltk.data.FileSystemPathPointer(str(folder))


def _download() -> str:
    """Try to download WordNet through NLTK. Returns NLTK's error output, which explains a failure."""
    import nltk

    errors = io.StringIO()
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_DOWNLOAD_TIMEOUT_SECONDS)  # NLTK sets none, and a firewall may never answer.
    try:
        nltk.download("wordnet", quiet=True, print_error_to=errors)
    except (OSError, ValueError, SyntaxError) as error:  # A proxy's page in place of the index is a SyntaxError.
        return f"{type(error).__name__}: {error}"
    finally:
        socket.setdefaulttimeout(previous_timeout)
    output = errors.getvalue().replace("[nltk_data]", "")
    return " ".join(output.split()) or "NLTK gave no reason"


@cache
def _reader() -> Any:
    """Open WordNet with NLTK, once for the process."""
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class EnglishReader(WordNetCorpusReader):  # type: ignore[misc]
        """A reader that works without the two files that Debian leaves out. Neither affects synonyms."""

        def open(self, file: str) -> Any:
            """Open one of WordNet's files. `lexnames`, the list of categories, is replaced by placeholders."""
            if file == "lexnames":
                return io.StringIO("".join(f"{number} unnamed 0\n" for number in range(_LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            """Skip NLTK's mapping between WordNet versions, which only other languages need."""

    with warnings.catch_warnings(action="ignore"):  # NLTK warns that the other languages are missing.
        return EnglishReader(find_wordnet(), None)


@cache
def _look_up(word: str) -> tuple[str, ...]:
    """Collect the other words of every synset that holds the word, sorted."""
    names = {name.replace("_", " ") for synset in _reader().synsets(word) for name in synset.lemma_names()}
    return tuple(sorted(name for name in names if name.lower() != word))


@cache
def _most_frequent_class(word: str) -> str | None:
    """Find the part of speech of the word's sense with the highest count in WordNet. The first wins a tie."""
    reader = _reader()
    senses = []
    for letter, class_name in _WORD_CLASSES.items():
        for base_form in reader._morphy(word, letter):  # `morphy` gives only the first form: for "saw", not "see".
            senses += [(lemma.count(), class_name) for lemma in reader.lemmas(base_form, letter)]
    if not senses:
        return None
    _count, class_name = max(senses, key=lambda sense: sense[0])
    return class_name
