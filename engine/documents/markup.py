"""Reading the text of HTML and DOCX files."""

import re
import warnings
from pathlib import Path
from zipfile import ZipFile

from bs4 import BeautifulSoup, ParserRejectedMarkup
from bs4.element import CData, NavigableString, Tag

from engine.documents.document import MAX_CHARACTERS_ON_A_SCAN, MAX_DOCUMENT_BYTES, Document, UnreadableDocument

_INVISIBLE_TAGS = {"script", "style", "template", "noscript", "svg"}
_BLOCK_TAGS = set(
    "address article aside blockquote br caption dd details div dl dt figcaption figure footer form "  # noqa: SIM905
    "h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table title tr ul".split()
)
_CELL_TAGS = {"td", "th"}
_WHITESPACE = re.compile(r"\s+")
_NUMBER = re.compile(r"[-\u2212]?\d")
_ENCRYPTED_OFFICE_FILE = b"\xd0\xcf\x11\xe0"  # Word wraps a locked file in the container of its old format.


def read_html(path: Path) -> Document:
    """Read the text that a web page shows. Nothing that it links to is fetched."""
    try:
        text = _visible_text(path.read_bytes())
    except ParserRejectedMarkup:
        raise UnreadableDocument("is damaged, or is not HTML.") from None
    if "\0" in text:
        raise UnreadableDocument("is damaged, or is not HTML.")
    return Document(str(path), text)


def read_docx(path: Path) -> Document:
    """Read a Word file's paragraphs, tables and notes, with its tracked changes accepted."""
    import mammoth

    with path.open("rb") as file:
        if file.read(len(_ENCRYPTED_OFFICE_FILE)) == _ENCRYPTED_OFFICE_FILE:
            raise UnreadableDocument("is locked with a password, or is an old .doc file. Save it as a plain .docx.")
        images: list[object] = []

        def leave_out_image(image: object) -> list[object]:
            images.append(image)
            return []

        try:
            _check_unzipped_size(path)
            html = mammoth.convert_to_html(file, convert_image=leave_out_image, include_embedded_style_map=False)
        except UnreadableDocument:
            raise
        except Exception:  # mammoth has no error of its own, and passes on whatever the zip or XML in a file causes.
            raise UnreadableDocument("is damaged, or is not a Word file.") from None
    text = _visible_text(html.value)
    is_mostly_images = bool(images) and len(text) <= MAX_CHARACTERS_ON_A_SCAN * len(images)
    return Document(str(path), text, problem="is mostly images, whose content is not read." if is_mostly_images else "")


def _check_unzipped_size(path: Path) -> None:
    """Refuse a Word file whose XML is too large once it is unzipped."""
    with ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist() if not part.filename.startswith("word/media/"))
    if size > MAX_DOCUMENT_BYTES:
        raise UnreadableDocument(f"is larger than the limit of {MAX_DOCUMENT_BYTES / 1e6:g} MB once unzipped.")


def _visible_text(html: str | bytes) -> str:
    """The text of some HTML, with a line for each paragraph, heading, list item and table row."""
    with warnings.catch_warnings(action="ignore"):  # Beautiful Soup remarks on HTML that resembles a URL or XML.
        soup = BeautifulSoup(html, "html.parser")
    pieces = []
    # Recursion would overflow on deep nesting. A plain `str` on the stack is what follows an element's content.
    stack: list[object] = [soup]
    while stack:
        node = stack.pop()
        if isinstance(node, Tag):
            if node.name not in _INVISIBLE_TAGS:
                separator = _separator_for(node)
                # Without a mark, a power or a note's number would join the digits before it.
                is_raised_number = node.name == "sup" and _NUMBER.match(node.string or "")
                stack += [separator, *reversed(node.contents), "^" if is_raised_number else separator]
        elif type(node) is str:
            pieces.append(node)
        elif type(node) in (NavigableString, CData):  # Its other subclasses are comments and declarations.
            pieces.append(_WHITESPACE.sub(" ", str(node)))
    lines = (" ".join(line.split()) for line in "".join(pieces).splitlines())
    return "\n".join(filter(None, lines))


def _separator_for(tag: Tag) -> str:
    """What sets an element's text apart from its neighbours'. The cells of a row stay on one line."""
    is_cell_content = tag.name == "p" and tag.parent is not None and tag.parent.name in _CELL_TAGS
    if tag.name in _CELL_TAGS or is_cell_content:
        return " "
    return "\n" if tag.name in _BLOCK_TAGS else ""
