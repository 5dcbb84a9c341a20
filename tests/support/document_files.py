"""Saving text as the files that people have."""

from pathlib import Path

import matplotlib
from docx import Document
from fpdf import FPDF
from PIL import Image

_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


def save_pdf(path, *pages, password=None, stamp=""):
    """Each text begins a new page, and runs on if it is long. None stands for a scanned page."""
    pdf = FPDF()
    pdf.add_font("text", fname=_FONT)
    pdf.set_font("text", size=10)
    for text in pages:
        pdf.add_page()
        if text is None:
            pdf.cell(0, 5, stamp, new_x="LMARGIN", new_y="NEXT")
            pdf.image(Image.new("L", (40, 40), 128), w=180)
        else:
            pdf.multi_cell(0, 5, text, align="L")
    if password:
        pdf.set_encryption(owner_password=password, user_password=password)
    pdf.output(path)
    return path


def save_docx(path, text, table=()):
    """Each line becomes a paragraph. `table` has the rows of a table to add after them."""
    document = Document()
    for line in text.splitlines():
        document.add_paragraph(line)
    if table:
        added = document.add_table(len(table), len(table[0]))
        for row, texts in zip(added.rows, table, strict=True):
            for cell, cell_text in zip(row.cells, texts, strict=True):
                cell.text = cell_text
    document.save(path)
    return path
