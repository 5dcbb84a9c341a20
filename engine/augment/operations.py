"""The four EDA operations. Each gives the edits that it would make to a passage."""

from collections.abc import Callable, Sequence
from random import Random

from engine.augment.passage import Edit, Passage
from engine.augment.probes import answer_keeping_probes
from engine.augment.words import STOP_WORDS, Word, find_words
from engine.plugins import extended

Synonyms = Callable[[str], Sequence[str]]
"""From a lower-case word to its synonyms, in an order that never changes."""


Operation = Callable[[Passage, float, Random, Synonyms], list[Edit]]
"""From a passage and the share of its words to edit, to the edits."""


def replace_synonyms(passage: Passage, alpha: float, random: Random, synonyms: Synonyms) -> list[Edit]:
    candidates = _with_synonyms(editable_words(passage), synonyms)
    return [
        Edit(word.start, word.end, _cased_like(word.text, random.choice(synonyms(word.text.lower()))))
        for word in random.sample(candidates, min(edit_count(passage, alpha), len(candidates)))
    ]


def insert_synonyms(passage: Passage, alpha: float, random: Random, synonyms: Synonyms) -> list[Edit]:
    sources, end = _with_synonyms(words_in_scope(passage), synonyms), len(passage.text)
    around = passage.scope.in_place(passage.text, passage.answers)
    places = [word.opening for word in around if passage.may_change(word.opening, word.opening)]
    places += [end] * (tuple(around[-1:]) == find_words(passage.text)[-1:])
    edits = []
    for _ in range(edit_count(passage, alpha) if sources and places else 0):
        synonym, place = random.choice(synonyms(random.choice(sources).text.lower())), random.choice(places)
        edits.append(Edit(place, place, f" {synonym}" if place == end else f"{synonym} "))
    return edits


def swap_words(passage: Passage, alpha: float, random: Random, synonyms: Synonyms) -> list[Edit]:
    sentences: dict[int, list[Word]] = {}
    for word in editable_words(passage):
        sentences.setdefault(word.sentence, []).append(word)
    swappable = [word for words in sentences.values() if len(words) > 1 for word in words]
    texts = {word: word.text for word in swappable}
    for _ in range(edit_count(passage, alpha) if swappable else 0):
        # By way of a word, so that a long sentence gets more swaps than a short one.
        one, other = random.sample(sentences[random.choice(swappable).sentence], 2)
        texts[one], texts[other] = texts[other], texts[one]
    return [Edit(word.start, word.end, text) for word, text in texts.items() if text != word.text]


def delete_words(passage: Passage, alpha: float, random: Random, synonyms: Synonyms) -> list[Edit]:
    text = passage.text
    edits: list[Edit] = []
    for start, end, *_ in editable_words(passage):
        if random.random() < alpha:
            # One blank goes with the word, so that no gap shows where it was.
            if text[end : end + 1] == " " and passage.may_change(start, end + 1):
                end += 1
            elif text[start - 1 : start] == " " and passage.may_change(start - 1, end):
                start = max(start - 1, edits[-1].end if edits else 0)
            edits.append(Edit(start, end, ""))
    return edits


_BUILT_IN = {"sr": replace_synonyms, "ri": insert_synonyms, "rs": swap_words, "rd": delete_words}
NEED_SYNONYMS = frozenset({"sr", "ri"})


def operations() -> dict[str, Operation]:
    """The four, and the plug-ins' own."""
    return extended("AUGMENTATIONS", _BUILT_IN)


def augmentation_names() -> list[str]:
    """The operations, and then the probes that can be trained on."""
    return list(dict.fromkeys([*operations(), *answer_keeping_probes()]))


def parse_operations(typed: str) -> tuple[str, ...]:
    names = tuple(name.strip().lower() for name in typed.split("+"))
    if not set(names) <= set(augmentation_names()) or len(set(names)) < len(names):
        raise ValueError(
            f"choose from {', '.join(augmentation_names())}, or join different ones with a plus, as in sr+rd"
        )
    return names


def edit_count(passage: Passage, alpha: float) -> int:
    return max(1, round(alpha * len(words_in_scope(passage))))


def words_in_scope(passage: Passage) -> list[Word]:
    return passage.scope.chosen(passage.text, passage.answers)


def editable_words(passage: Passage) -> list[Word]:
    """The words that `edit_words` and `edit_place` allow, and that are no part of an answer."""
    return [word for word in words_in_scope(passage) if passage.may_change(word.start, word.end)]


def _with_synonyms(words: Sequence[Word], synonyms: Synonyms) -> list[Word]:
    return [word for word in words if word.text.lower() not in STOP_WORDS and synonyms(word.text.lower())]


def _cased_like(word: str, synonym: str) -> str:
    return synonym[:1].upper() + synonym[1:] if word[0].isupper() else synonym
