"""The preview of an edited passage."""

from engine.augment import Edit, Passage
from engine.data.examples import Span
from rqa_console.reports.augmentation import preview

PASSAGE = Passage("Ada built big engines.", (Span(0, 3),))


def test_a_replacement_shows_the_old_word_and_the_new():
    shown = preview(PASSAGE.edited([Edit(4, 9, "made"), Edit(10, 13, "large")], "sr"))
    assert shown.plain == "«Ada» [-built-]{made} [-big-]{large} engines."
    styles = {shown.plain[span.start : span.end]: span.style for span in shown.spans}
    assert (styles["[-built-]"], styles["{made}"]) == ("strike red", "bold cyan")


def test_a_swap_shows_each_word_once():
    swapped = PASSAGE.edited([Edit(4, 9, "big"), Edit(10, 13, "built")], "rs")
    assert preview(swapped).plain == "«Ada» {big} {built} engines."


def test_a_change_of_case_shows_only_the_new_letter():
    assert preview(PASSAGE.edited([Edit(4, 5, "B")], "case")).plain == "«Ada» {B}uilt big engines."


def test_a_deletion_before_a_replacement_keeps_its_place():
    edited = PASSAGE.edited([Edit(10, 13, "large")], "sr").edited([Edit(4, 10, "")], "rd")
    assert preview(edited).plain == "«Ada» [-built-] [-big-]{large} engines."
