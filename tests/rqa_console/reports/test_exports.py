"""Tables as Markdown, CSV, LaTeX and JSON, with names that each format could mistake for markup."""

import csv
import io
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from rqa_console.reports.render.exports import to_csv, to_latex, to_markdown
from rqa_console.reports.render.table import SIGNED, Column, Table

NAMES = ["=1+1", "a|b", "50%_x", "[b]*x*", r"\input{x}&$#~^", "<i>", "a--b", 'say "hi", twice']
TABLE = Table(
    "100% of #1",
    [Column("Name", group=None), Column("ΔF1", SIGNED)],
    [[name, -1 / 3] for name in NAMES],
    ["† a_note"],
)


def test_markdown_renders_each_name_as_it_was_typed():
    tokens = MarkdownIt().enable("table").parse(to_markdown(TABLE))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    body = [text for name in NAMES for text in (name, "-0.33")]
    assert [cell[0].content for cell in cells] == ["100% of #1", "Name", "ΔF1", *body, "† a_note"]


def test_csv_defuses_formulas_and_keeps_numbers_as_numbers():
    header, *rows = csv.reader(io.StringIO(to_csv(TABLE)))
    assert header == ["Name", "ΔF1", "Notes"]
    assert [row[0] for row in rows] == ["'=1+1", *NAMES[1:]]
    assert {float(row[1]) for row in rows} == {-1 / 3}


def test_json_holds_the_names_unchanged():
    assert [row["Name"] for row in TABLE.as_dict()["rows"]] == NAMES


def test_programs_get_a_columns_export_title_and_people_get_its_title():
    table = Table("", [Column("F1", export_title="F1 (exact)")], [[50.0]])
    assert to_csv(table) == "F1 (exact)\n50.0\n"
    assert table.as_dict()["rows"] == [{"F1 (exact)": 50.0}]
    assert to_markdown(table).startswith("| F1 |")


def test_latex_escapes_what_it_would_read_as_commands():
    source = to_latex(TABLE)
    assert r"50\%\_x & -0.33 \\" in source
    assert r"a\textbar{}b" in source
    assert r"\input" not in source


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_latex_compiles_and_prints_the_names(tmp_path):
    body = to_latex(TABLE)
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "table.tex").write_text(source, encoding="utf-8")
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "table"], cwd=tmp_path, check=True, capture_output=True)
    printed = subprocess.check_output(["pdftotext", tmp_path / "table.pdf", "-"], text=True)
    assert all(text in printed for text in ("=1+1", "a|b", "50%", "[b]*x*", r"\input{x}&$#"))


def test_a_wide_table_is_split_with_its_names_in_every_part():
    columns = [Column("Name", group=None), *(Column(f"setting_{i}", group=str(i // 2)) for i in range(12))]
    parts = Table("", columns, [["run", *range(12)]]).split(60)
    assert len(parts) > 1
    assert all(part.rows[0][0] == "run" and sum(part.widths()) <= 60 for part in parts)
    assert [cell for part in parts for cell in part.rows[0][1:]] == list(range(12))
