"""Reading the text of a PDF file, with PDFium."""

import re
import unicodedata
from contextlib import closing
from itertools import accumulate
from pathlib import Path

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY, FPDF_PAGEOBJ_IMAGE

from engine.data.scripts import UNSPACED_CHARACTER
from engine.documents.document import MAX_CHARACTERS_ON_A_SCAN, MAX_PAGES, Document, UnreadableDocument, check_length

_MIN_SHARE_OF_PAGE_SCANNED = 0.3
_PAGES_NAMED = 10
_OCR_HINT = "Add a text layer, for example with ocrmypdf."
# PDFium joins a word that is hyphenated at the end of a line, and puts U+FFFE in place of the hyphen.
_HYPHENATED_WORD = re.compile(r"\b(\w*)\ufffe(\w*)")
_LINE_BREAK_IN_UNSPACED_TEXT = re.compile(rf"(?<={UNSPACED_CHARACTER.pattern})\r?\n(?={UNSPACED_CHARACTER.pattern})")
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


def read_pdf(path: Path) -> Document:
    """Read a PDF's pages as one running text. Raises UnreadableDocument if it is locked, damaged or a scan."""
    try:
        with closing(pypdfium2.PdfDocument(path)) as pdf:
            raw_pages, scanned_pages = _read_pages(pdf)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
            raise UnreadableDocument("is locked with a password. Save a copy without one.") from None
        raise UnreadableDocument("is damaged, or is not a PDF.") from None

    has_text = any(text.strip() for number, text in enumerate(raw_pages, 1) if number not in scanned_pages)
    if scanned_pages and not has_text:
        raise UnreadableDocument(f"is scanned: its pages are images, with no text to read. {_OCR_HINT}")

    whole_text = " ".join(raw_pages).lower()
    pages = [_as_running_text(page, whole_text) for page in raw_pages]
    page_starts = [0, *accumulate(map(len, pages[:-1]))]
    return Document(str(path), "".join(pages).rstrip(), page_starts, _describe_scanned(scanned_pages))


def _read_pages(pdf: pypdfium2.PdfDocument) -> tuple[list[str], list[int]]:
    """Each page's text, and the numbers of the pages that are images with hardly any text."""
    if len(pdf) > MAX_PAGES:
        raise UnreadableDocument(f"has more than the limit of {MAX_PAGES:,} pages. Split it.")
    texts = []
    scanned_pages = []
    characters = 0
    for index in range(len(pdf)):
        with closing(pdf[index]) as page, closing(page.get_textpage()) as text_page:
            characters += text_page.count_chars()
            check_length(characters)
            text = text_page.get_text_range()
            texts.append(text)
            if _is_scanned(page, text.strip()):
                scanned_pages.append(index + 1)
    return texts, scanned_pages


def _is_scanned(page: pypdfium2.PdfPage, text: str) -> bool:
    """Whether a page shows something but has no text, or has hardly any beside large images."""
    if not text:
        return any(page.get_objects())
    if len(text) > MAX_CHARACTERS_ON_A_SCAN:
        return False
    boxes = [image.get_bounds() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE])]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(area >= _MIN_SHARE_OF_PAGE_SCANNED * page.get_width() * page.get_height())


def _as_running_text(page: str, whole_text: str) -> str:
    """A page's text without its line breaks, which are only layout. It ends in a space, unless it is empty.

    A word that is hyphenated at a line's end keeps its hyphen only if `whole_text` has it with one elsewhere.
    """

    def join_halves(match: re.Match[str]) -> str:
        with_hyphen = f"{match[1]}-{match[2]}"
        return with_hyphen if with_hyphen.lower() in whole_text else match[1] + match[2]

    text = _HYPHENATED_WORD.sub(join_halves, page).replace("\ufffe", "-")
    text = _LINE_BREAK_IN_UNSPACED_TEXT.sub("", text).translate(_LIGATURES)
    return "".join(f"{word} " for word in text.split())


def _describe_scanned(pages: list[int]) -> str:
    """The problem of a PDF in which these pages are scans, or the empty text if none is."""
    if not pages:
        return ""
    numbers = ", ".join(map(str, pages[:_PAGES_NAMED]))
    if len(pages) > _PAGES_NAMED:
        numbers += f" and {len(pages) - _PAGES_NAMED:,} more"
    return f"has pages that are images, whose content is not read: {numbers}."
