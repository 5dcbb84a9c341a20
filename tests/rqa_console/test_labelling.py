"""Label sets: nothing is lost, every span is where it says, and runs use the labels as they were."""

import json
import random
import resource
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.data.examples import Example, Span
from engine.data.io.formats import read_dataset
from engine.data.io.label_file import LabelFile
from engine.data.io.writing import write_squad
from engine.data.word_selection import Words
from engine.errors import InputError
from rqa_console.lab.labelling import file_for_correcting
from rqa_console.lab.labelling_session import Item, LabellingSession, Suggestion
from tests.support.chat_server import completion
from tests.support.data import documents, qa, squad, write_json

FIRST_WORD = Span(0, 2)
LABELLER = """
import sys
from pathlib import Path
from engine.data.examples import Span
from rqa_console.lab.labelling_session import LabellingSession

session = LabellingSession([Path(sys.argv[1])])
while item := session.next_item():
    session.save(item, [Span(0, 2)])
    print(item.key, flush=True)
"""


def unlabelled(count):
    return [{"question": f"Who built {n}?", "context": f"In yard {n} it was built by Ada."} for n in range(count)]


@pytest.fixture
def path(lab):
    return lab.label_set(unlabelled(30), output="labels/ships", held_out=100) / "val.labels"


def start_labeller(path):
    return subprocess.Popen([sys.executable, "-c", LABELLER, path], stdout=subprocess.PIPE, text=True)


def labelled_keys(path):
    file = LabelFile(path)
    return {key for key in file.questions if file.has_label(key)}


def test_kills_at_random_moments_lose_no_saved_decision(lab):
    path = lab.label_set(unlabelled(600), output="many", held_out=100) / "val.labels"
    delays = random.Random(0)
    saved = set()
    for _ in range(4):
        labellers = [start_labeller(path), start_labeller(path)]
        saved |= {labeller.stdout.readline().strip() for labeller in labellers}
        for labeller in labellers:
            time.sleep(delays.uniform(0, 0.02))
            labeller.kill()
            saved |= set(labeller.communicate()[0].split())
        assert saved - {""} <= labelled_keys(path)
    assert len(saved) >= 8


def test_two_labellers_share_the_questions_and_keep_every_decision(lab):
    path = lab.label_set(unlabelled(200), output="many", held_out=100) / "val.labels"
    labellers = [start_labeller(path), start_labeller(path)]
    saved = [key for labeller in labellers for key in labeller.communicate()[0].split()]
    assert sorted(saved) == sorted(labelled_keys(path))
    assert len(saved) == 200


def test_a_question_that_one_has_open_goes_to_nobody_else_and_undo_takes_back_only_ones_own(lab):
    path = lab.label_set(unlabelled(1), output="one") / "val.labels"
    first, second = LabellingSession([path]), LabellingSession([path])
    item = first.next_item()
    assert second.next_item() is None
    first.save(item, [FIRST_WORD])
    second.save(Item(second.files[0], item.key), [])
    assert read_dataset(path).examples[0].answers == ()
    second.undo()
    assert read_dataset(path).examples[0].answers == ("In",)
    with pytest.raises(InputError, match="nothing to undo"):
        second.undo()


@contextmanager
def room_for(path, extra_bytes):
    """Let no file grow past this one's size and a few bytes more, as on a disk that fills up."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + extra_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("extra_bytes", [0, 40])
def test_a_full_disk_refuses_a_decision_and_spoils_no_other(path, extra_bytes):
    session = LabellingSession([path])
    first = session.next_item()
    session.save(first, [FIRST_WORD])
    second = session.next_item()
    with pytest.raises(OSError, match="too large"), room_for(path, extra_bytes):
        session.save(second, [FIRST_WORD])
    assert labelled_keys(path) == {first.key}
    session.save(second, [FIRST_WORD])
    assert labelled_keys(path) == {first.key, second.key}
    assert LabelFile(path).damaged_lines == 0


def test_a_line_that_a_crash_cut_short_spoils_no_later_one(path):
    with path.open("a") as file:
        file.write('{"key": "cut')
    session = LabellingSession([path])
    session.save(session.next_item(), [FIRST_WORD])
    assert len(labelled_keys(path)) == 1


PIECES = [
    "ship",
    "2,400",
    " ",
    "\n",
    "\r\n",
    ".",
    "e\u0301",
    "\u0301",
    "长",
    "城",
    "。",
    "😀",
    "👩‍👩‍👧",
    "🇳🇴",
    "ไม้",
    "\u200b",
]
MOVES = st.tuples(st.sampled_from(["move_end", "move_start", "to_sentence_end"]), st.sampled_from([-1, 1]))


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.integers(0, 30), st.lists(MOVES, max_size=6))
def test_every_saved_span_stands_at_its_offsets_and_splits_no_character(tmp_path_factory, pieces, offset, moves):
    passage = "".join([*pieces, " end"])
    words = Words(passage)
    span = words.around(Span(offset, offset))
    for move, step in moves:
        span = words.to_sentence_end(span) if move == "to_sentence_end" else getattr(words, move)(span, step)
    character_bounds = {0, *(character.end() for character in regex.finditer(r"\X", passage))}
    assert span.end in character_bounds
    assert span.start in character_bounds or passage[span.start - 1].isspace()

    path = tmp_path_factory.mktemp("labels") / "val.labels"
    LabelFile(path).add_examples([], [Example("q", "What?", passage)])
    session = LabellingSession([path])
    session.save(session.next_item(), [span])
    (saved,) = read_dataset(path).examples
    assert (saved.passage, saved.spans, saved.answers) == (passage, (span,), (passage[span.start : span.end],))


def test_whole_documents_are_held_out_and_stay_so_when_more_are_added(lab):
    write_squad(Path("few.json"), documents([2] * 10), labelled=True)
    write_squad(Path("more.json"), documents([3] * 20), labelled=True)
    source = Path("few.json").read_bytes()

    def titles(part):
        return {dict(example.columns)["title"] for example in read_dataset(Path(f"set/{part}.labels")).examples}

    lab.label_set("few.json", output="set")
    held_out, rest = titles("val"), titles("train")
    assert (len(held_out), len(rest)) == (3, 7)
    lab.label_set("more.json", output="set")
    assert (held_out <= titles("val"), rest <= titles("train")) == (True, True)
    assert (len(titles("val")), len(titles("train"))) == (6, 14)
    assert Path("few.json").read_bytes() == source
    with pytest.raises(InputError, match="other files"):
        lab.label_set("few.json", output=".")


def test_an_order_applies_only_to_the_rest_and_skipped_questions_come_last(lab):
    folder = lab.label_set(unlabelled(20), output="set", held_out=50)
    session = LabellingSession(sorted(folder.glob("*.labels")))
    held_out, rest = session.files
    for file in session.files:
        for number, key in enumerate(file.questions):
            other = Span(3, 7) if number == 4 else FIRST_WORD
            session.suggestions[key] = [Suggestion("a", (FIRST_WORD,), 1 - number / 10), Suggestion("b", (other,), 0)]
    keys = list(rest.questions)
    at_random = session.upcoming(held_out)
    session.order = "disagreement"
    assert session.next_item(rest).key == keys[4]
    session.order = "least confident"
    session.skip(session.next_item(rest))
    assert [item.key for item in session.upcoming(rest)] == [*keys[-2::-1], keys[-1]]
    assert session.upcoming(held_out) == at_random


def test_the_interval_narrows_as_labels_are_added(path):
    session = LabellingSession([path])
    widths = []
    while item := session.next_item():
        session.save(item, [FIRST_WORD])
        widths.append(session.held_out_precision().half_width)
    assert widths[0] is None
    assert widths[-1] == pytest.approx(2.045 * 40 / 30**0.5, abs=0.05)


def test_a_run_pins_the_labels_and_its_comparison_says_where_they_came_from(rqa, lab, paused, path, small):
    session = LabellingSession([path])
    suggestion = Suggestion("run 9 (old)", (FIRST_WORD,), 0.9)
    for spans in ([FIRST_WORD], [FIRST_WORD], [Span(3, 7)], []):
        session.save(session.next_item(), spans, [suggestion])
    runs = [lab.submit("eval", model=small["model"], val=data) for data in (path, path.parent)]
    session.save(session.next_item(), [FIRST_WORD])
    paused.release()
    assert [run.results[0]["n"] for run in lab.wait(*runs)] == [4, 4]

    compared = rqa("compare", 1, 2, "--json").json
    origins = {(entry["origin"], entry["model"]): entry["n"] for entry in compared["labels"]}
    assert origins == {("accepted", "run 9 (old)"): 2, ("person", None): 2}
    assert any("2 accepted from the suggestions of run 9 (old)" in note for note in compared["notes"])
    answer = lab.answers(1)[0]
    corrected_path, key = file_for_correcting(lab, lab.run(1), "val", answer)
    assert (corrected_path, len(LabelFile(path).questions)) == (path, 30)
    assert LabelFile(path).example(key).question == answer.question


def test_corrected_labels_rescore_old_runs_and_change_nothing_that_is_stored(rqa, lab):
    data = write_json(Path("data.json"), squad(*((f"Ada met Bob {n}", qa("Ada", 0, str(n))) for n in range(4))))
    lab.score({str(n): "Ada" for n in range(4)}, data, name="ada")
    lab.score({str(n): "Bob" for n in range(4)}, data, name="bob")
    path, key = file_for_correcting(lab, lab.run(1), "val", lab.answers(1)[0])
    session = LabellingSession([path])
    item = Item(session.files[0], key)
    session.save(item, [Span(0, 3)], [Suggestion("ada", (Span(0, 3),), 1)])
    assert item.example.columns == ()  # Leaving a label as it is does not make it the model's.
    session.save(item, [Span(8, 11)])

    def f1s(*flags):
        return [row["f1"] for row in rqa("compare", *flags, "--json").json["rows"]]

    assert f1s(1, 2, "--labels", path) == [75, 25]
    assert f1s(1, 2) == [100, 0]
    assert "changes the gold answers of 1 question" in " ".join(rqa("compare", 1, 2, "--labels", path).out.split())
    assert "75.0" in rqa("compare", 1, 2, "--labels", path, "--by-dataset").out
    assert rqa("compare", 1, 2, "--labels", path, "-o", "page.html").status == 0
    assert "--labels" in Path("page.html").read_text()

    # A run that was scored on the corrected labels shares every question with the old ones.
    lab.score({str(n): "Bob" for n in range(4)}, path, name="new")
    assert [lab.compare(1, 3, labels=labels).as_dict()["n"] for labels in (None, path)] == [3, 4]
    only_one = [{"question": "Who?", "context": "Ada met Bob 1", "answer": "Bob"}]
    assert "lacks 3 of the questions" in " ".join(lab.compare(1, 2, labels=only_one).notes)
    with pytest.raises(InputError, match="none of the questions"):
        lab.compare(1, 2, labels=[{"question": "Other?", "context": "Ada", "answer": "Ada"}])


def test_an_llms_quotations_become_model_labelled_data_and_its_other_replies_are_counted(rqa, lab, server, small):
    lab.wait(lab.submit("prompt", model="m", endpoint=server.url, val=small["val"], limit=1, name="llm"))
    replies = ["Ada", "A countess", "no answer", ""]
    server.respond = lambda request: completion(replies[int(request.question[-2])])
    data = write_json(Path("new.json"), unlabelled(4))
    counts = rqa("data", "label", data, "--from", "llm", "-o", "labelled.json", "--json").json
    assert [counts[name] for name in ("questions", "unanswerable", "not_quotations", "missing")] == [2, 1, 1, 1]
    quoted, unanswerable = read_dataset(Path("labelled.json")).examples
    assert (quoted.spans[0].of(quoted.passage), unanswerable.answers) == ("Ada", ())
    assert dict(quoted.columns) == {"label_origin": "model-labelled", "label_model": "run 1 (llm)"}


def test_an_unconfident_answer_is_left_out_and_not_labelled_unanswerable(lab, models):
    options = {"model": models["bert"], "no_answer": "off"}
    lab.predict(unlabelled(10), output="rated.jsonl", **options)
    confidences = sorted(json.loads(line)["confidence"] for line in Path("rated.jsonl").read_text().splitlines())
    counts = lab.label_data(unlabelled(10), output="out.json", min_confidence=confidences[4], **options)
    assert (counts["questions"], counts["unconfident"], counts["unanswerable"]) == (6, 4, 0)
