"""The report as one HTML page."""

import base64
import json
import shlex
from html.parser import HTMLParser
from pathlib import Path

from tests.support.graded import graded_run

HOSTILE = '<script>alert(1)</script> {{ 7*7 }} & "x" $a_b$'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(Path(path).read_text())
        self.text = " ".join(" ".join(self.texts[self.texts.index("<body>") + 1 :]).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.texts += ["<body>"] * (tag == "body")
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_comparison_is_whole_and_users_text_stays_text(rqa, workspace):
    asked = [f"{HOSTILE} {number}?" for number in range(80)]
    graded_run(workspace, [100.0] * 4 + [50.0] * 76, "plain", asked=asked)
    graded_run(workspace, [50.0] * 4 + [100.0] * 76, HOSTILE, asked=asked, lr=0.5)
    assert rqa("compare", 1, 2, "-o", "r.html").status == 0
    page = Page("r.html")
    assert page.text.startswith(f"A comparison with plain {HOSTILE} (run 2) is ahead of plain (run 1): +45.00 F1")
    assert "Run 2 won 76, lost 4 and tied 0." in page.text
    assert f"Lost {HOSTILE} 0?" in page.text
    assert "--lr 0.5" in page.text
    assert "script" not in page.tags
    assert len(page.links) == 2
    for link in page.links:
        assert b"<script" not in base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"), validate=True)
    assert rqa("compare", 1, 2, "--by-dataset", "-o", "r.html").status == 0
    assert "+45.00 F1 as a macro average" in Page("r.html").text
    assert "takes no --format" in rqa("compare", 1, 2, "--format", "csv", "-o", "r.html").err


def test_no_gain_is_claimed_from_noise(rqa, workspace):
    for name, shift in (("a", 0), ("b", 1), ("c", 2)):
        graded_run(workspace, [100.0 if (number + shift) % 3 else 50.0 for number in range(80)], name, seed=shift)
    rqa("compare", "a", "b", "c", "-o", "r.html")
    assert "Nothing is shown to be better than a (run 1). The nearest, b (run 2)," in Page("r.html").text


def test_a_studys_page_has_its_hashes_and_the_command_that_repeats_it(rqa, lab, small):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in small.items() if name in ("model", "val"))
    Path("my study.toml").write_text(f'title = {json.dumps(HOSTILE)}\n[defaults]\n{lines}[stages.a]\nrecipe = "eval"')
    rqa("study", "report", "my study.toml", "-o", "r.html")
    assert "There is no verdict" in Page("r.html").text
    rqa("study", "run", "my study.toml", "--limit", 5)
    rqa("study", "report", "my study.toml", "-o", "r.html")
    text, run = Page("r.html").text, lab.run(1)
    assert text.startswith(f"{HOSTILE} a scores {run.f1:.2f} F1")
    assert "Scaled down" in text
    assert run.record.data["val"][0].sha256 in text
    command = shlex.split(text.partition("To repeat it ")[2].partition(" rqa ")[0])
    assert rqa(*command[1:], "--json").json["done"] == len(lab.runs()) == 1
