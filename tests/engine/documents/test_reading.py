"""From files and folders to texts, or to the reason why there is none."""

import os
import zipfile
from pathlib import Path

import pytest

from engine.documents import formats, pdf
from engine.documents.document import UnreadableDocument
from engine.documents.folders import read_documents
from engine.documents.formats import read_document
from engine.errors import InputError
from engine.file_cache import document_cache
from tests.support.document_files import save_docx, save_pdf

SENTENCE = "The ship was built by Zoë in 1843."


def test_a_pdf_is_running_text_whose_offsets_have_pages(tmp_path):
    document = read_document(save_pdf(tmp_path / "a.PDF", f"{SENTENCE} " * 9, "", "It sank\nin a storm."))
    assert document.text == f"{SENTENCE} " * 9 + "It sank in a storm."
    assert [document.page_at(document.text.index(word)) for word in ("The", "1843", "It")] == [1, 1, 3]
    assert document.problem == ""


def test_a_word_split_at_a_lines_end_keeps_its_hyphen_only_if_it_has_one_elsewhere(tmp_path):
    path = save_pdf(tmp_path / "a.pdf", "A well-known ship was con-\nstructed by a well-\nknown yard.")
    assert read_document(path).text == "A well-known ship was constructed by a well-known yard."


def test_scanned_pages_among_others_are_named(tmp_path):
    document = read_document(save_pdf(tmp_path / "a.pdf", SENTENCE, None))
    assert document.text == SENTENCE
    assert document.problem.endswith("not read: 2.")


def test_a_word_file_gives_its_paragraphs_and_a_line_for_each_row(tmp_path):
    path = save_docx(tmp_path / "a.docx", f"{SENTENCE}\n\n<b>It sank.</b>", [["Crew", "40"], ["Masts", "3"]])
    document = read_document(path)
    assert document.text == f"{SENTENCE}\n<b>It sank.</b>\nCrew 40\nMasts 3"
    assert document.page_at(0) is None


@pytest.mark.parametrize(("encoding", "head"), [("utf-8", ""), ("cp1252", '<meta charset="windows-1252">')])
def test_a_web_page_gives_what_a_browser_shows(tmp_path, encoding, head):
    body = "<p>The ship was\n <b>bui</b>lt by Zoë in&nbsp;1843.<p>It sank.<!-- note -->"
    path = tmp_path / "a.html"
    path.write_bytes(
        f"<!DOCTYPE html><head>{head}<style>p {{}}</style><script>x()</script></head>{body}".encode(encoding)
    )
    assert read_document(path).text == f"{SENTENCE}\nIt sank."


def test_a_raised_number_does_not_join_the_one_before_it(tmp_path):
    (tmp_path / "a.html").write_text("10<sup>2</sup> m on the 1<sup>st</sup>")
    assert read_document(tmp_path / "a.html").text == "10^2 m on the 1st"


def test_deeply_nested_html_is_read(tmp_path):
    (tmp_path / "a.html").write_text("<div>" * 5000 + "deep")
    assert read_document(tmp_path / "a.html").text == "deep"


def test_offsets_in_a_text_file_are_the_files_own(tmp_path):
    (tmp_path / "a.md").write_bytes(b"\xef\xbb\xbf# Ship\r\n\r\n*Ada* built it.")
    assert read_document(tmp_path / "a.md").text == "# Ship\r\n\r\n*Ada* built it."


def write_zip(path, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", content)


@pytest.mark.parametrize(
    ("name", "write", "reason"),
    [
        ("a.pdf", lambda path: save_pdf(path, SENTENCE, password="secret"), "locked"),
        ("a.pdf", lambda path: save_pdf(path, None, None), "scanned"),
        ("a.pdf", lambda path: save_pdf(path, None, stamp="Envelope ID: " + "0123" * 15), "scanned"),
        ("a.html", lambda path: path.write_bytes(bytes(range(256))), "not HTML"),
        ("a.pdf", lambda path: save_pdf(path, ""), "no text"),
        ("a.pdf", lambda path: path.write_bytes(b"%PDF-1.4 cut off"), "damaged"),
        ("a.docx", lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0 and so on"), "locked"),
        ("a.docx", lambda path: path.write_text(SENTENCE), "damaged"),
        ("a.docx", lambda path: write_zip(path, "<w:document"), "damaged"),
        ("a.docx", lambda path: write_zip(path, " " * 100_000_001), "once unzipped"),
        ("a.txt", lambda path: path.write_bytes(SENTENCE.encode("cp1252")), "not UTF-8"),
        ("a.txt", lambda path: path.write_bytes("ship".encode("utf-16-le")), "not UTF-8"),
        ("a.txt", lambda path: path.write_text(" \n"), "empty"),
        ("a.txt", lambda path: path.write_text("a " * 500_001), "limit of 1,000,000 characters"),
        ("a.rtf", lambda path: path.write_text(r"{\rtf1 ship}"), "does not read"),
    ],
)
def test_a_file_without_usable_text_says_why(tmp_path, name, write, reason):
    write(tmp_path / name)
    with pytest.raises(UnreadableDocument, match=reason):
        read_document(tmp_path / name)


def test_too_many_pages_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "MAX_PAGES", 1)
    with pytest.raises(UnreadableDocument, match="pages"):
        read_document(save_pdf(tmp_path / "a.pdf", "one", "two"))


def test_a_folder_gives_each_document_once_and_names_what_it_skips(tmp_path):
    (tmp_path / "deeper").mkdir()
    (tmp_path / ".git").mkdir()
    for name in ("b.txt", "deeper/a.md", ".git/config.txt", "~$b.docx", "photo.jpg", "questions.txt"):
        (tmp_path / name).write_text(SENTENCE)
    save_pdf(tmp_path / "scan.pdf", None)
    os.mkfifo(tmp_path / "pipe.txt")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.txt").symlink_to("self.txt")

    documents = read_documents([tmp_path, tmp_path / "b.txt"], leave_out=[tmp_path / "questions.txt"])
    assert [os.path.relpath(document.file, tmp_path) for document in documents.readable] == ["b.txt", "deeper/a.md"]
    skipped = ["loop", "photo.jpg", "pipe.txt", "scan.pdf", "self.txt"]
    assert [os.path.relpath(file, tmp_path) for file in documents.skipped] == skipped
    assert all(name in " ".join(documents.problems()) for name in skipped)


def test_having_nothing_to_read_is_an_error(tmp_path):
    folder = tmp_path / "folder"
    with pytest.raises(InputError, match="no file or folder"):
        read_documents([folder])
    folder.mkdir()
    with pytest.raises(InputError, match="no document"):
        read_documents([folder])
    save_pdf(folder / "scan.pdf", None)
    with pytest.raises(InputError, match=r"scan\.pdf is scanned"):
        read_documents([folder])


def test_a_text_is_cached_by_content_where_only_its_user_can_read_it(tmp_path, monkeypatch):
    first = read_document(save_pdf(tmp_path / "a.pdf", SENTENCE, "It sank."), document_cache(tmp_path))
    assert (tmp_path / "documents").stat().st_mode & 0o077 == 0
    with monkeypatch.context() as patch:
        patch.delattr(formats, "_extract")
        assert read_document(tmp_path / "a.pdf", document_cache(tmp_path)) == first
    assert read_document(save_pdf(tmp_path / "a.pdf", "Changed."), document_cache(tmp_path)).text == "Changed."


def test_every_sample_pdf_gives_its_text_or_a_reason(real_data):
    documents = read_documents([real_data / "documents"])
    reasons = {Path(file).name: reason.split(":")[0] for file, reason in documents.skipped.items()}
    assert reasons.keys() == {"imagemagick-images.pdf", "libreoffice-writer-password.pdf"}
    assert reasons["imagemagick-images.pdf"] == "is scanned"
    plain, two_columns, four_pages = documents.readable
    assert plain.text.startswith("Lorem ipsum dolor sit amet")
    assert "nonummy eget, consectetuer id" in two_columns.text
    assert four_pages.page_at(len(four_pages.text) - 1) == 4
