"""The report as one HTML page."""

import base64
import json
import re
import shlex
from html.parser import HTMLParser
from pathlib import Path

from tests.support.graded import graded_run
from tests.support.runs import ended_run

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


def narrow_rows(path):
    """The cells of the page's first table for narrow screens, by row."""
    table = Path(path).read_text().partition('<div class="narrow">')[2].partition("</table>")[0]
    return [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row) for row in table.split("<tr>")[1:]]


def test_a_narrow_screen_gets_only_the_name_score_difference_and_verdict(rqa, workspace):
    graded_run(workspace, [100.0] * 4 + [50.0] * 76, "plain")
    graded_run(workspace, [50.0] * 4 + [100.0] * 76, "fast", lr=0.5)
    rqa("compare", 1, 2, "-o", "r.html")
    assert narrow_rows("r.html") == [
        ["Run · Name", "F1", "ΔF1", "Verdict"],
        ["1 · plain", "52.50", "", "reference"],
        ["2 · fast", "97.50", "+45.00", "ahead"],
    ]
    rqa("compare", 1, 2, "--by-dataset", "-o", "r.html")
    titles, _, second_row = narrow_rows("r.html")
    assert titles == ["Method", "F1", "ΔF1", "Verdict"]
    assert "Macro average Method" in Page("r.html").text
    assert second_row == ["fast", "97.5", "+45.0", "ahead"]


def test_examples_have_distinct_questions_and_passages(rqa, workspace):
    # Questions 0 and 1 share a passage, as do 2 and 3, and so on.
    asked = ["Who?", "Why?", "WHO ?", "who", "When?", "How?", "Where?", "What?"]
    graded_run(workspace, [0.0] * 8, "plain", asked=asked)
    graded_run(workspace, [100.0] * 8, "fast", asked=asked, lr=0.5)
    rqa("compare", 1, 2, "-o", "r.html")
    assert re.findall(r"Won (\w+)", Page("r.html").text) == ["Who", "When", "Where"]


def test_examples_share_a_passage_if_there_are_too_few_others(lab, workspace):
    asked = ["Who?", "Why?", "Who?", "Who?"]
    graded_run(workspace, [0.0] * 4, "plain", asked=asked)
    graded_run(workspace, [100.0] * 4, "fast", asked=asked, lr=0.5)
    assert [change.before.question for change in lab.diff(1, 2).examples(3)] == ["Who?", "Why?"]


def test_a_page_has_a_curve_for_each_method_and_parents_apart(lab, workspace):
    base = ended_run(workspace, "base")
    for name, lr in (("slow", 0.1), ("fast", 0.5)):
        for seed, f1 in ((1, 40.0), (2, 60.0)):
            ended_run(workspace, f"{name}-seed{seed}", parents=[base], f1=f1, lr=lr, seed=seed)
    page = lab.comparison_page("base", "slow", "fast")
    parents, children = page.curves
    assert [series.label for series in parents.panels[0].series] == ["base"]
    assert [panel.y_label for panel in children.panels] == ["training loss (smoothed)", "val F1", "val EM"]
    slow, fast = children.panels[1].series
    assert (slow.label, slow.points, slow.band) == ("slow", [(3, 50)], [(40, 60)])
    assert page.parts[0].figure.panels[0].category_colours[1:] == [slow.colour, fast.colour]

    page.save(Path("r.html"))
    assert "Learning curves Runs that others build on ● base The other runs ● slow ■ fast" in Page("r.html").text
    assert 'alt="val EM by step"' in Path("r.html").read_text()


def test_a_page_of_many_methods_draws_those_in_the_verdict_and_the_best(lab, workspace):
    for number in range(1, 11):
        ended_run(workspace, f"m{number}", f1=float(number), lr=number / 100)
    page = lab.comparison_page(*range(1, 11))
    (figure,) = page.curves
    labels = [series.label for series in figure.panels[0].series]
    assert len(labels) == 8
    assert {"m1", page.parts[0].verdict.pair[1].name, "m9", "m10"} <= set(labels)
    assert "m3" not in labels
    assert figure.notes[-1].startswith("Only 8 of the 10 methods are drawn")


def test_a_studys_page_has_the_curves_of_its_trained_runs(rqa, small):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in small.items())
    Path("s.toml").write_text(f'[defaults]\n{lines}[stages.tuned]\nrecipe = "finetune"\nseed = [1, 2]')
    assert rqa("study", "run", "s.toml", "--limit", 5).status == 0
    rqa("study", "report", "s.toml", "-o", "r.html")
    assert "Learning curves ● tuned Where a method has several seeds" in Page("r.html").text
