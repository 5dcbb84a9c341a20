"""The probe `distractor`, after Jia and Liang (2017).

It turns the question into one about something else, and adds a sentence to the passage that answers that question.
A model that only matches the question's words against the passage is drawn to the wrong answer in that sentence.
"""

import re
from random import Random
from typing import NamedTuple

from engine.augment.passage import Edit
from engine.augment.probes.change import Change, ProbeSources
from engine.augment.probes.english import (
    MONTHS,
    WEEKDAYS,
    find_question_word,
    invent_name,
    question_and_answer_stems,
    word_stems,
)
from engine.augment.words import STOP_WORDS
from engine.data.examples import Example

_FORMS_OF_DO = frozenset({"do", "does", "did"})
_AUXILIARIES = _FORMS_OF_DO | frozenset(
    "is are was were has have had can could will would may might must should".split()  # noqa: SIM905
)
_DETERMINERS = frozenset({"the", "this", "these", "those", "a", "an", "your", "his", "her", "its", "their", "my"})
# Nouns that say what kind of answer is wanted, as in "the name of", and so are never replaced.
_ANSWER_TYPE_NOUNS = frozenset({"name", "type", "kind", "sort", "year", "term", "word", "number", "reason", "example"})
_RANDOM_NOUNS = "lantern orchard harbour ladder glacier trumpet meadow anchor saddle canoe windmill quarry".split()  # noqa: SIM905
_PREPOSITIONS = {"when": "in", "where": "in", "why": "because of"}
_TOKEN = re.compile(r"\d[\d,.]*\d|[^\W_]+(?:-[^\W_]+)*|['\u2019]s\b|,")
_SPACE_BEFORE_COMMA_OR_POSSESSIVE = re.compile(r" (?=,|['\u2019]s\b)")
# An answer has the first of these types whose pattern it matches.
_ANSWER_TYPES = {
    "year": r"\b(1\d|20)\d\d\b",
    "number": r"(?i)\d|^(one|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty)\b",
    "name": r"^(the )?[A-Z]",
    "text": r"\w",
}
_MAX_WORDS_BEFORE_VERB = 6
_MAX_ANSWER_WORDS = 6
_NUMBER_SHIFTS = range(2, 40)


class _QuestionType(NamedTuple):
    """The features by which two questions are judged to want the same kind of answer. Each is "" if unknown."""

    question_word: str
    next_word: str
    """The word after the question word, such as "year" or "many"."""
    answer_type: str


def distractor(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    """Add a sentence, at the start or the end of the passage, that resembles the question but does not answer it."""
    question_word = find_question_word(example.question)
    if not question_word:
        return None
    before = _TOKEN.findall(example.question[: question_word.start()])
    after = _TOKEN.findall(example.question[question_word.end() :])
    # The result keeps each word's position, so the question word is still at len(before).
    words = _change_subject([*before, question_word[0].lower(), *after], example, random)
    if not words:
        return None
    answer = _pick_wrong_answer(example, random, sources)
    if not answer:
        return None

    position = len(before)
    statement = _question_to_statement(words[:position], words[position], words[position + 1 :], answer)
    sentence = _SPACE_BEFORE_COMMA_OR_POSSESSIVE.sub("", " ".join(statement)).strip(", ")
    sentence = f"{sentence[0].upper()}{sentence[1:]}."
    # Never in the middle, where the sentence could come between a pronoun and the name that it refers to.
    end = len(example.passage)
    return Change(edits=[random.choice([Edit(0, 0, f"{sentence} "), Edit(end, end, f" {sentence}")])])


def _change_subject(words: list[str], example: Example, random: Random) -> list[str] | None:
    """Make a question's words ask about something else: by other names and numbers or, if it has none, other nouns.

    Returns None if nothing could be changed. The result is as long as `words`, and has "" for a word that was removed.
    """
    existing_text = example.passage + example.question
    changed = _replace_names_and_numbers(words, random, existing_text)
    if changed == words:
        changed = _replace_nouns(words, random, existing_text)
    return changed if changed != words else None


def _replace_names_and_numbers(words: list[str], random: Random, existing_text: str) -> list[str]:
    """Replace each number, month and weekday by another, and the last word of each name by an invented one."""

    def is_name(index: int) -> bool:
        # The first word has a capital in any case.
        return 0 < index < len(words) and words[index][0].isupper() and words[index].lower() not in STOP_WORDS

    changed = list(words)
    for index, word in enumerate(words):
        if word[0].isdigit():
            changed[index] = _shift_number(word, random, existing_text)
        elif word in MONTHS:
            changed[index] = random.choice([month for month in MONTHS if month != word])
        elif word in WEEKDAYS:
            changed[index] = random.choice([day for day in WEEKDAYS if day != word])
        elif is_name(index) and not is_name(index + 1):
            changed[index] = invent_name(random, existing_text)
    return changed


def _replace_nouns(words: list[str], random: Random, existing_text: str) -> list[str]:
    """Replace the content word after each determiner by a random noun. A second word of the phrase becomes ""."""

    def is_content_word(index: int) -> bool:
        return index < len(words) and words[index].isalpha() and words[index].lower() not in STOP_WORDS

    changed = list(words)
    nouns = _unused_nouns(existing_text)
    if not nouns:
        return changed
    for index in range(1, len(words)):
        if words[index - 1].lower() not in _DETERMINERS or not is_content_word(index):
            continue
        # A noun such as "name" or "year" says what kind of answer is wanted, so it stays.
        if words[index].lower() not in _ANSWER_TYPE_NOUNS:
            changed[index] = random.choice(nouns)
        # The phrase may have a second word, as in "the steam engine". One that ends in -ed is more likely the verb.
        phrase_continues = is_content_word(index + 1) and not words[index + 1].endswith("ed")
        if phrase_continues and words[index + 1].lower() not in _ANSWER_TYPE_NOUNS:
            changed[index + 1] = ""
    return changed


def _unused_nouns(existing_text: str) -> list[str]:
    """The stock nouns that do not occur in the text."""
    lowered = existing_text.lower()
    return [noun for noun in _RANDOM_NOUNS if noun not in lowered]


def _shift_number(word: str, random: Random, existing_text: str) -> str:
    """Change the first number in a word by a small random amount, if possible to one that is not in `existing_text`."""

    def shift(digits: re.Match[str]) -> str:
        number = int(digits[0])
        direction = -1 if number > 1000 else 1  # A year moves into the past, and a small count stays positive.
        amounts = random.sample(_NUMBER_SHIFTS, len(_NUMBER_SHIFTS))
        candidates = [str(number + direction * amount) for amount in amounts]
        return next((candidate for candidate in candidates if candidate not in existing_text), candidates[0])

    return re.sub(r"[0-9]{1,9}", shift, word, count=1)


def _classify_question(example: Example) -> _QuestionType:
    """Describe an example by its question word, the word after that, and the type of its first answer."""
    answer = example.answers[0] if example.answers else ""
    answer_type = next((name for name, pattern in _ANSWER_TYPES.items() if re.search(pattern, answer)), "")
    question_word = find_question_word(example.question)
    if not question_word:
        return _QuestionType("", "", answer_type)
    following_words = _TOKEN.findall(example.question[question_word.end() :].lower())
    next_word = following_words[0] if following_words else ""
    return _QuestionType(question_word[0].lower(), next_word, answer_type)


def _pick_wrong_answer(example: Example, random: Random, sources: ProbeSources) -> str | None:
    """Find an answer of the right type, such as a year, that shares no content word with the gold answers.

    It is that of a similar question on another passage in `sources`, or else an invented one.
    """
    wanted = _classify_question(example)
    others = [(other, _classify_question(other)) for other in sources.unrelated_to(example, random) if other.answers]
    # Questions with the same word after the question word, such as the "year" of "what year", come first.
    others.sort(key=lambda pair: pair[1].next_word != wanted.next_word)
    for other, other_type in others:
        answer_type_fits = not wanted.answer_type or other_type.answer_type == wanted.answer_type
        if other_type.question_word == wanted.question_word and answer_type_fits:
            answer = other.answers[0].strip(" .,;:!")
            if _is_safely_wrong(answer, example):
                return answer
    return _invent_answer(wanted.answer_type, example, random)


def _is_safely_wrong(answer: str, example: Example) -> bool:
    """Whether a borrowed answer is a short phrase that has nothing in common with the example."""
    words = answer.lower().split()
    if len(words) > _MAX_ANSWER_WORDS or answer.lower() in example.passage.lower():
        return False
    # An answer that is a clause says something of its own, which might be the right answer.
    is_clause = any(word in _AUXILIARIES or word in ("i", "we", "it") for word in words)
    if is_clause:
        return False
    gold_words = set(" ".join(example.answers).lower().split()) - {"a", "an", "the"}
    answer_stems = word_stems(answer)
    shares_a_stem = not answer_stems.isdisjoint(question_and_answer_stems(example))
    return bool(answer_stems) and not shares_a_stem and gold_words.isdisjoint(words)


def _invent_answer(answer_type: str, example: Example, random: Random) -> str | None:
    """Make up a number, a name or a plural noun that the example does not have. None if no noun is left."""
    existing_text = example.passage + example.question + "".join(example.answers)
    if answer_type in ("year", "number"):
        numbers = re.findall(r"[0-9]+", example.answers[0])
        number = numbers[-1] if numbers else "5"  # The gold number may be spelt out.
        return _shift_number(number, random, existing_text)
    if answer_type == "name":
        return invent_name(random, existing_text)
    nouns = _unused_nouns(existing_text)
    return f"{random.choice(nouns)}s" if nouns else None


def _question_to_statement(before: list[str], question_word: str, after: list[str], answer: str) -> list[str]:
    """Turn a question and an answer into the words of a statement. The grammar is rough.

    `before` and `after` are the words on each side of the question word. For example, "In what year did Ada build it"
    becomes "Ada build it in year 1843".
    """
    before = [word for word in before if word]
    after = [word for word in after if word]
    if question_word == "how" and after and after[0].lower() not in _AUXILIARIES:
        after = after[1:]  # Drop the "many" of "how many", the "long" of "how long", and so on.
    default_preposition = _PREPOSITIONS.get(question_word, "").split()

    # The question is taken to be: [introduction,] [preposition] QUESTION_WORD [noun] verb rest
    introduction, preposition = _split_after_last_comma(before)
    verb_index = _find_auxiliary(after)
    if verb_index is None or len(preposition) > 1:
        # The question has a statement's word order, as in "Who built it", so the answer replaces the question word.
        return [*before, *default_preposition, answer, *after]
    preposition = [word.lower() for word in preposition] or default_preposition
    noun = after[:verb_index]
    verb = after[verb_index].lower()
    rest = after[verb_index + 1 :]

    is_how = question_word == "how"  # The answer to "how many" precedes its noun: "5 ships", but "year 1843".
    answer_phrase = [*preposition, answer, *noun] if is_how else [*preposition, *noun, answer]
    if verb in _FORMS_OF_DO:  # A statement has no use for the "did" of "did Ada build it".
        return [*introduction, *rest, *answer_phrase]
    rest_lacks_subject = bool(rest) and rest[0].islower() and rest[0] not in _DETERMINERS
    if rest_lacks_subject and not preposition and (noun or not is_how):
        return [*introduction, *answer_phrase, verb, *rest]  # The answer is the subject, as in "What is made of tin".
    # Put the verb back after the subject: "When was it painted" becomes "it was painted in 1843".
    subject_length = _find_participle(rest)
    return [*introduction, *rest[:subject_length], verb, *rest[subject_length:], *answer_phrase]


def _split_after_last_comma(words: list[str]) -> tuple[list[str], list[str]]:
    """Split words into those up to and including the last comma, and the rest. With no comma, all are the rest."""
    cut = max((index + 1 for index, word in enumerate(words) if word == ","), default=0)
    return words[:cut], words[cut:]


def _find_auxiliary(words: list[str]) -> int | None:
    """The index of an auxiliary such as "did" among the first few words, or None if a verb in -ed comes before any."""
    for index, word in enumerate(words[:_MAX_WORDS_BEFORE_VERB]):
        if word.lower() in _AUXILIARIES:
            return index
        if word.endswith("ed"):
            return None
    return None


def _find_participle(words: list[str]) -> int:
    """The index of the first lower-case word in -ed after the first word, or the number of words if there is none."""
    for index, word in enumerate(words):
        if index > 0 and word.endswith("ed") and word.islower():
            return index
    return len(words)
