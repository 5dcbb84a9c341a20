"""The command that a user would run next on data that has been checked."""

import shlex
from collections.abc import Sequence
from pathlib import PurePath

from engine.data.profile import DataProfile
from engine.evaluation.languages import main_language

ENGLISH_READER = "deepset/tinyroberta-squad2"
MULTILINGUAL_READER = "deepset/xlm-roberta-base-squad2"
_WORDS_FOR_SPLIT = {"test": {"test"}, "val": {"val", "valid", "validation", "dev"}, "train": {"train"}}


def next_command(profiles: dict[str, DataProfile]) -> str:
    """`profiles` has each entry as it was typed. Labelled data is trained on, and other data gets predictions."""
    languages = DataProfile.total(list(profiles.values())).languages
    model = MULTILINGUAL_READER if main_language(languages) else ENGLISH_READER
    labelled = [entry for entry, profile in profiles.items() if profile.labelled]
    if not labelled:
        return shlex.join(["rqa", "predict", *profiles, "--model", model, "-o", "predictions.json"])
    flags = [word for entry, split in _splits(labelled).items() for word in (f"--{split}", entry)]
    return shlex.join(["rqa", "run", "finetune", "--model", model, *flags])


def _splits(entries: Sequence[str]) -> dict[str, str]:
    """The split that each entry's name suggests. If that leaves nothing to train on, all of them are trained on."""
    splits = {entry: _split_named_in(entry) for entry in entries}
    if "train" not in splits.values():
        return dict.fromkeys(entries, "train")
    return splits


def _split_named_in(entry: str) -> str:
    """The last part of the path that names a split decides, as `dev` does in `reviews/dev/grocery.csv`."""
    for part in reversed(PurePath(entry).parts[-2:]):
        words = set("".join(letter if letter.isalpha() else " " for letter in part.lower()).split())
        for split, names in _WORDS_FOR_SPLIT.items():
            if words & names:
                return split
    return "train"
