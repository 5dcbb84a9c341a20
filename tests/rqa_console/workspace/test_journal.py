"""Writing and reading a run's journal."""

from hypothesis import given
from hypothesis import strategies as st

from engine.events import Ended, Notice, Queued, Started
from rqa_console.workspace import journal


def test_a_torn_line_waits_and_is_passed_over_once_another_attempt_begins(tmp_path):
    path = tmp_path / journal.JOURNAL
    journal.append(path, Queued())
    whole = path.stat().st_size
    with path.open("ab") as file:
        file.write(b'{"event": "stepped", "st')
    assert journal.read_from(path, 0) == ([Queued()], whole)
    assert list(journal.newest_first(path)) == [Queued()]
    journal.append(path, Started(0, "box", 1))
    assert journal.read_from(path, whole) == ([Started(0, "box", 1)], path.stat().st_size)


def test_events_and_fields_of_a_later_version_are_passed_over(tmp_path):
    path = tmp_path / journal.JOURNAL
    path.write_text('{"event": "novel"}\n[1]\n{"event": "ended", "status": "done", "novel": 1}\n')
    assert journal.read_from(path, 0)[0] == [Ended("done")]


@given(st.lists(st.tuples(st.text(max_size=5), st.sampled_from([1, 900, 3000])), min_size=1, max_size=6))
def test_a_journal_reads_the_same_from_either_end(tmp_path_factory, messages):
    path = tmp_path_factory.mktemp("journal") / journal.JOURNAL
    written = [Notice(text * repeats) for text, repeats in messages]
    for event in written:
        journal.append(path, event)
    assert journal.read_from(path, 0)[0] == written
    assert list(journal.oldest_first(path)) == written
    assert list(journal.newest_first(path)) == written[::-1]
