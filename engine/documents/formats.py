"""Reading one file as a document, by its suffix."""

import json
from dataclasses import replace
from pathlib import Path

from engine.data.io.limits import MAX_PASSAGE_CHARACTERS
from engine.data.io.text_files import open_text
from engine.data.spans import without_surrogates
from engine.documents.document import MAX_DOCUMENT_BYTES, Document, UnreadableDocument, check_length
from engine.errors import InputError
from engine.file_cache import FileCache, content_key
from engine.files import sha256_of

EXTRACTION_VERSION = 1
"""Raise this when a file would give another text, so that cached texts are not used."""
_TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")
_EXTRACTED_SUFFIXES = (".pdf", ".docx", ".html", ".htm", ".xhtml")
DOCUMENT_SUFFIXES = (*_TEXT_SUFFIXES, *_EXTRACTED_SUFFIXES)
_OTHER_DOCUMENT_SUFFIXES = (".doc", ".odt", ".rtf", ".pages", ".ppt", ".pptx", ".epub", ".xls", ".xlsx")
UNKNOWN_KIND = "is a kind of file that rqa does not read. Save it as text, Markdown, HTML, PDF or DOCX."


def read_document(path: Path, cache: FileCache | None = None) -> Document:
    """Read a file's text. One with an unknown suffix is taken for plain text. Raises UnreadableDocument."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_DOCUMENT_SUFFIXES:
        raise UnreadableDocument(UNKNOWN_KIND)
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise UnreadableDocument(f"is larger than the limit of {MAX_DOCUMENT_BYTES / 1e6:g} MB. Split it.")
        document = _extract_cached(path, cache) if suffix in _EXTRACTED_SUFFIXES else _read_plain_text(path)
    except OSError as error:
        raise UnreadableDocument(f"cannot be read: {error.strerror}.") from None
    check_length(len(document.text))
    if not document.text.strip():
        raise UnreadableDocument("is empty: it has no text.")
    return replace(document, file=without_surrogates(str(path)))


def _read_plain_text(path: Path) -> Document:
    """A text or Markdown file as it is, so that an answer's offsets are those in the file."""
    try:
        with open_text(path) as file:
            text = file.read(MAX_PASSAGE_CHARACTERS + 1)  # One more than the limit shows that it is too long.
    except InputError as error:
        if isinstance(error.__context__, UnicodeError):
            raise UnreadableDocument("is not UTF-8 text. Save it as UTF-8.") from None
        raise UnreadableDocument(f"cannot be read. {error}") from None
    if "\0" in text:
        raise UnreadableDocument("is not UTF-8 text. Save it as UTF-8.")
    return Document(str(path), text)


def _extract_cached(path: Path, cache: FileCache | None) -> Document:
    """The text of a PDF, DOCX or HTML file, which the cache keeps by the file's content."""
    if cache is None:
        return _extract(path)
    digest = sha256_of(path)
    key = content_key("text", EXTRACTION_VERSION, path.suffix.lower(), digest)
    stored = cache.get(key)
    if stored:
        return Document(str(path), *json.loads(stored))
    document = _extract(path)
    check_length(len(document.text))
    if sha256_of(path) == digest:  # Otherwise the file changed while it was read.
        cache.write(key, json.dumps([document.text, document.page_starts, document.problem]).encode())
    return document


def _extract(path: Path) -> Document:
    """The text of a PDF, DOCX or HTML file. Each library is imported only when it is needed."""
    suffix = path.suffix.lower()
    if suffix == ".pdf":
        from engine.documents.pdf import read_pdf

        document = read_pdf(path)
    else:
        from engine.documents.markup import read_docx, read_html

        document = read_docx(path) if suffix == ".docx" else read_html(path)
    return replace(document, text=without_surrogates(document.text))
