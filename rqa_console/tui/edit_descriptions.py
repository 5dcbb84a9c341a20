"""What each augmentation and each probe does, in a few words, for lists to choose from."""

from engine.augment.probes import CLEAN

_DESCRIPTIONS = {
    CLEAN: "no change",
    "sr": "replace words with synonyms",
    "ri": "insert synonyms",
    "rs": "swap words",
    "rd": "delete words",
    "typo": "swap two letters in a word of the question",
    "case": "put everything in lower case",
    "filler": "add unrelated sentences around the passage",
    "distractor": "add a sentence that only resembles the question",
    "rename": "replace a name by an invented one",
    "no-question": "keep only the question word, such as Who?",
}


def describe_edit(name: str) -> str:
    """What the augmentation or probe of this name does. Returns "" for a plug-in's, or for any other text."""
    return _DESCRIPTIONS.get(name, "")
