"""The four operations of easy data augmentation (EDA). Each returns the edits to make to a passage."""

from collections.abc import Callable, Sequence
from random import Random

from engine.augment.passage import Edit, Passage
from engine.augment.probes import answer_keeping_probes
from engine.augment.words import STOP_WORDS, Word, find_words
from engine.plugins import with_plugin_entries

Synonyms = Callable[[str], Sequence[str]]
"""A function that gives the synonyms of a lower-case word, in an order that never changes."""

Operation = Callable[[Passage, float, Random, Synonyms], list[Edit]]
"""A function that takes a passage and the share `alpha` of its words to edit, and returns the edits."""


def replace_synonyms(passage: Passage, alpha: float, random: Random, synonyms: Synonyms) -> list[Edit]:
    """Synonym replacement (`sr`): replace a share `alpha` of the words, outside the answers, by random synonyms."""
    candidates = _words_with_synonyms(editable_words(passage), synonyms)
    count = min(_count_edits(passage, alpha), len(candidates))
    edits = []
    for word in random.sample(candidates, count):
        synonym = random.choice(synonyms(word.text.lower()))
        if word.text[0].isupper():
            synonym = synonym[:1].upper() + synonym[1:]
        edits.append(Edit(word.start, word.end, synonym))
    return edits


def insert_synonyms(passage: Passage, alpha: float, random: Random, synonyms: Synonyms) -> list[Edit]:
    """Random insertion (`ri`): insert synonyms of random words at random places, but never inside an answer."""
    source_words = _words_with_synonyms(_words_in_scope(passage), synonyms)
    offsets = _insertion_offsets(passage)
    if not source_words or not offsets:
        return []
    edits = []
    for _ in range(_count_edits(passage, alpha)):
        word = random.choice(source_words)
        synonym = random.choice(synonyms(word.text.lower()))
        offset = random.choice(offsets)
        text = f" {synonym}" if offset == len(passage.text) else f"{synonym} "
        edits.append(Edit(offset, offset, text))
    return edits


def _insertion_offsets(passage: Passage) -> list[int]:
    """The offsets, outside the answers, at which a word may be inserted.

    They are before each word in the part of the passage that may be edited, and at the end if that part reaches it.
    """
    words = passage.scope.words_in_place(passage.text, passage.answers)
    # A word's `opening` is its start, or that of the quotes or brackets before it.
    offsets = [word.opening for word in words if passage.may_change(word.opening, word.opening)]
    includes_last_word = tuple(words[-1:]) == find_words(passage.text)[-1:]
    if includes_last_word:
        offsets.append(len(passage.text))
    return offsets


def swap_words(passage: Passage, alpha: float, random: Random, synonyms: Synonyms) -> list[Edit]:
    """Random swap (`rs`): repeatedly swap two random words of the same sentence, outside the answers."""
    words_by_sentence: dict[int, list[Word]] = {}
    for word in editable_words(passage):
        words_by_sentence.setdefault(word.sentence, []).append(word)
    swappable = [word for words in words_by_sentence.values() if len(words) > 1 for word in words]
    if not swappable:
        return []
    new_texts = {word: word.text for word in swappable}
    for _ in range(_count_edits(passage, alpha)):
        # The sentence is drawn through a word, so that a long sentence gets more swaps than a short one.
        sentence = random.choice(swappable).sentence
        first, second = random.sample(words_by_sentence[sentence], 2)
        new_texts[first], new_texts[second] = new_texts[second], new_texts[first]
    return [Edit(word.start, word.end, text) for word, text in new_texts.items() if text != word.text]


def delete_words(passage: Passage, alpha: float, random: Random, synonyms: Synonyms) -> list[Edit]:
    """Random deletion (`rd`): delete each word outside the answers with probability `alpha`."""
    text = passage.text
    edits: list[Edit] = []
    for word in editable_words(passage):
        if random.random() >= alpha:
            continue
        start, end = word.start, word.end
        # One space goes with the word, so that no gap shows where it was.
        if text[end : end + 1] == " " and passage.may_change(start, end + 1):
            end += 1
        elif text[start - 1 : start] == " " and passage.may_change(start - 1, end):
            previous_end = edits[-1].end if edits else 0  # The previous deletion may have taken that space.
            start = max(start - 1, previous_end)
        edits.append(Edit(start, end, ""))
    return edits


_BUILT_IN = {"sr": replace_synonyms, "ri": insert_synonyms, "rs": swap_words, "rd": delete_words}
NEED_SYNONYMS = frozenset({"sr", "ri"})


def all_operations() -> dict[str, Operation]:
    """The four built-in operations and then the plug-ins', by name."""
    return with_plugin_entries("AUGMENTATIONS", _BUILT_IN)


def augmentation_names() -> list[str]:
    """The names that `--augment` accepts: edits such as `sr`, and then robustness probes such as `typo`."""
    return list(dict.fromkeys([*all_operations(), *answer_keeping_probes()]))


def parse_operations(typed: str) -> tuple[str, ...]:
    """Split a value such as "sr+rd" into names. Raises a ValueError if one is unknown or repeated."""
    names = tuple(name.strip().lower() for name in typed.split("+"))
    known = augmentation_names()
    has_repeats = len(set(names)) < len(names)
    if has_repeats or not set(names).issubset(known):
        raise ValueError(f"choose from {', '.join(known)}, or join different ones with a plus, as in sr+rd")
    return names


def editable_words(passage: Passage) -> list[Word]:
    """The words that the settings `edit_words` and `edit_place` allow to be edited, and that are in no answer."""
    return [word for word in _words_in_scope(passage) if passage.may_change(word.start, word.end)]


def _words_in_scope(passage: Passage) -> list[Word]:
    """The words of the class and in the place that the user chose to edit, including those inside answers."""
    return passage.scope.select_words(passage.text, passage.answers)


def _count_edits(passage: Passage, alpha: float) -> int:
    """The number of edits to make: a share `alpha` of the words of the chosen class and place, and at least one."""
    return max(1, round(alpha * len(_words_in_scope(passage))))


def _words_with_synonyms(words: Sequence[Word], synonyms: Synonyms) -> list[Word]:
    """Keep the words that have a synonym and are not stop words."""
    return [word for word in words if word.text.lower() not in STOP_WORDS and synonyms(word.text.lower())]
