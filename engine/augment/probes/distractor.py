"""The probe `distractor`, after Jia and Liang (2017).

It turns the question into one about something else, and adds a sentence that answers that one.
"""

import re
from random import Random

from engine.augment.passage import Edit
from engine.augment.probes.change import Change, ProbeSources
from engine.augment.probes.english import MONTHS, WEEKDAYS, invented_name, question_word, stems
from engine.augment.words import STOP_WORDS
from engine.data.examples import Example

_DO = frozenset({"do", "does", "did"})
_AUXILIARIES = _DO | frozenset("is are was were has have had can could will would may might must should".split())  # noqa: SIM905
_DETERMINERS = frozenset({"the", "this", "these", "those", "a", "an", "your", "his", "her", "its", "their", "my"})
_KINDS = frozenset({"name", "type", "kind", "sort", "year", "term", "word", "number", "reason", "example"})
_THINGS = "lantern orchard harbour ladder glacier trumpet meadow anchor saddle canoe windmill quarry".split()  # noqa: SIM905
_PREPOSITIONS = {"when": "in", "where": "in", "why": "because of"}
_TOKEN = re.compile(r"\d[\d,.]*\d|[^\W_]+(?:-[^\W_]+)*|['\u2019]s\b|,")
_SHAPES = {
    "year": r"\b(1\d|20)\d\d\b",
    "number": r"(?i)\d|^(one|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty)\b",
    "name": r"^(the )?[A-Z]",
    "text": r"\w",
}
_WORDS_IN_A_QUESTION_PHRASE, _WORDS_IN_AN_ANSWER = 6, 6


def distractor(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    if not (asking := question_word(example.question)):
        return None
    before, after = (
        _TOKEN.findall(part) for part in (example.question[: asking.start()], example.question[asking.end() :])
    )
    words = _about_something_else([*before, asking[0].lower(), *after], example, random)
    if not words or not (answer := _wrong_answer(example, random, sources)):
        return None
    statement = _statement(words[: len(before)], words[len(before)], words[len(before) + 1 :], answer)
    sentence = re.sub(r" (?=,|['\u2019]s\b)", "", " ".join(statement)).strip(", ")
    sentence, end = f"{sentence[0].upper()}{sentence[1:]}.", len(example.passage)
    # In the middle, it could come between a pronoun and its name.
    return Change(edits=[random.choice([Edit(0, 0, f"{sentence} "), Edit(end, end, f" {sentence}")])])


def _about_something_else(words: list[str], example: Example, random: Random) -> list[str] | None:
    """Each name and number gives way to another. In a question with none, each noun after a determiner does."""
    taken = example.passage + example.question

    def is_name(index: int) -> bool:
        word = words[index] if 0 < index < len(words) else ""
        return word[:1].isupper() and word.lower() not in STOP_WORDS

    def is_content(index: int) -> bool:
        return index < len(words) and words[index].isalpha() and words[index].lower() not in STOP_WORDS

    changed = list(words)
    for index, word in enumerate(words):
        if word[0].isdigit():
            changed[index] = _other_number(word, random, taken)
        elif word in (*MONTHS, *WEEKDAYS):
            changed[index] = random.choice([one for one in (MONTHS if word in MONTHS else WEEKDAYS) if one != word])
        elif is_name(index) and not is_name(index + 1):
            changed[index] = invented_name(random, taken)
    if changed == words:
        things = [thing for thing in _THINGS if thing not in taken.lower()]
        for index in range(1, len(words)):
            if things and words[index - 1].lower() in _DETERMINERS and is_content(index):
                noun = index + (is_content(index + 1) and not words[index + 1].endswith("ed"))
                for place in (place for place in {index, noun} if words[place].lower() not in _KINDS):
                    changed[place] = random.choice(things) if place == index else ""
    return changed if changed != words else None


def _other_number(word: str, random: Random, taken: str) -> str:
    def moved(digits: re.Match[str]) -> str:
        number = int(digits[0])
        steps = random.sample(range(2, 40), 38)
        others = [number - step if number > 1000 else number + step for step in steps]
        return str(next((other for other in others if str(other) not in taken), others[0]))

    return re.sub(r"[0-9]{1,9}", moved, word, count=1)


def _shape(example: Example) -> tuple[str, str, str]:
    """Its question word, what its answer looks like, and the word after the question word."""
    asking, answer = question_word(example.question), "".join(example.answers[:1])
    following = _TOKEN.findall(example.question[asking.end() :].lower()) if asking else []
    looks = next((shape for shape, pattern in _SHAPES.items() if re.search(pattern, answer)), "")
    return asking[0].lower() if asking else "", looks, "".join(following[:1])


def _wrong_answer(example: Example, random: Random, sources: ProbeSources) -> str | None:
    """Another question's answer of the same shape or, failing that, an invented one. It earns no F1."""
    (asking, shape, following), avoided = _shape(example), stems(" ".join([example.question, *example.answers]))
    # An answer that is a clause says something of its own, which might be the right answer.
    barred = _AUXILIARIES | {"i", "we", "it"} | set(" ".join(example.answers).lower().split()) - {"a", "an", "the"}
    others = [(other, _shape(other)) for other in sources.unrelated_to(example, random) if other.answers]
    for other, (own_asking, own_shape, _) in sorted(others, key=lambda pair: pair[1][2] != following):
        if own_asking == asking and shape in ("", own_shape):
            words = (answer := other.answers[0].strip(" .,;:!")).lower().split()
            is_new = stems(answer) and avoided.isdisjoint(stems(answer)) and barred.isdisjoint(words)
            if is_new and len(words) <= _WORDS_IN_AN_ANSWER and answer.lower() not in example.passage.lower():
                return answer
    taken = example.passage + example.question + "".join(example.answers)
    if shape in ("year", "number"):
        return _other_number(["5", *re.findall(r"[0-9]+", example.answers[0])][-1], random, taken)
    things = [f"{thing}s" for thing in _THINGS if thing not in taken.lower()]
    return invented_name(random, taken) if shape == "name" else random.choice(things) if things else None


def _statement(before: list[str], asking: str, after: list[str], answer: str) -> list[str]:
    """From "In what year did Ada build it" to "Ada build it in year 1843". The grammar is rough."""
    after = [word for word in after if word]
    if asking == "how" and after[:1] and after[0].lower() not in _AUXILIARIES:
        after = after[1:]  # "many", "long" and their like
    place = next((i for i, w in enumerate(after[:_WORDS_IN_A_QUESTION_PHRASE]) if w.lower() in _AUXILIARIES), None)
    before = [word for word in before if word]
    opening = before[: len(before) - before[::-1].index(",")] if "," in before else []
    leading = before[len(opening) :]
    if place is None or len(leading) > 1 or any(word.endswith("ed") for word in after[:place]):
        return [*before, *_PREPOSITIONS.get(asking, "").split(), answer, *after]
    noun, verb, rest = after[:place], after[place].lower(), after[place + 1 :]
    leading = [word.lower() for word in leading] or _PREPOSITIONS.get(asking, "").split()
    phrase = [*leading, answer, *noun] if asking == "how" else [*leading, *noun, answer]
    if verb in _DO:
        return [*opening, *rest, *phrase]
    if not leading and (noun or asking != "how") and rest and (rest[0].islower() and rest[0] not in _DETERMINERS):
        return [*opening, *phrase, verb, *rest]  # The answer is the subject.
    last = next((i for i, word in enumerate(rest) if i and word.endswith("ed") and word.islower()), len(rest))
    return [*opening, *rest[:last], verb, *rest[last:], *phrase]
