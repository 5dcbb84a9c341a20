"""Choosing what a run validates on, and which weights it keeps, where the user has not said."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.data.documents import MIN_DOCUMENTS, PASSAGE, default_group
from engine.data.io.sources import names_the_benchmark
from engine.data.profile import DataProfile
from engine.spec.base import Spec
from engine.spec.recipes import MlmSpec, TrainingSpec

AS_IN_THE_PARENT = "as in the parent"
HOLDOUT_SHARE = 0.2
# More would only slow each evaluation down, and take questions from training.
_MOST_HELD_OUT_QUESTIONS = 2000


class Choice(NamedTuple):
    """A value that rqa chose for a field. The reason is empty where the value is simply the default."""

    value: Any
    reason: str = ""


Choices = dict[str, Choice]


@dataclass(frozen=True)
class ParentSettings:
    """What a run can take over from a parent run, or from the model that it starts with."""

    settings: dict[str, Any]
    """A run's spec, or the inference settings stored with a model."""
    val_files: list[str] = field(default_factory=list)
    """The hashes of a run's val files."""
    longest_window: int | None = None
    """A model's limit, in tokens."""


@dataclass(frozen=True)
class KnownData:
    """Looks up data by the entries that name it. Until it has been read, a name stands for the content."""

    hashes: Callable[[Sequence[str]], list[str]]
    profile: Callable[[Sequence[str]], DataProfile | None]


def choose_data(
    spec: Spec, parents: Sequence[ParentSettings], known: KnownData, study_train: Sequence[str] = ()
) -> Choices:
    """The val data, the part of it to use, and `keep`. `study_train` is what the other runs of a study train on."""
    given = spec.model_fields_set
    choices = {"holdout": Choice(None), "group": Choice(PASSAGE)}
    if "val" not in given and any(map(names_the_benchmark, spec.val)):
        choices |= _own_val(spec, parents, known, study_train)
    val = choices["val"].value if "val" in choices else spec.val

    if spec.folds or spec.holdout or choices["holdout"].value:
        choices["group"] = _group_of(known.profile(val))
    choices |= _parents_partition(spec, val, parents, known)
    if isinstance(spec, TrainingSpec):
        choices["keep"] = _weights_to_keep(spec, val, known)
    return {name: choice for name, choice in choices.items() if name not in given}


def _own_val(spec: Spec, parents: Sequence[ParentSettings], known: KnownData, study_train: Sequence[str]) -> Choices:
    """Val data in place of the benchmark's, for a run that has to do with the user's own data."""
    train = spec.data["train"]
    if not train and parents and _is_on_own_data(parents[0]):
        return _parents_data(spec, parents[0])
    own = tuple(entry for entry in train or study_train if not names_the_benchmark(entry))
    if not own:
        return {}
    if not spec.is_scored or ("holdout" in spec.model_fields_set and spec.holdout is None):
        return {"val": Choice(())}

    share = HOLDOUT_SHARE
    profile = known.profile(own)
    if profile:
        if not profile.labelled:
            return {"val": Choice((), "the training data has no answers to score")}
        if profile.passages < 2:
            return {"val": Choice((), "the training data has one passage, so none can be held out")}
        share = min(share, float(f"{_MOST_HELD_OUT_QUESTIONS / profile.labelled:.2g}"))
    reason = "no --val was given, so part of the training data is held out"
    return {"val": Choice(own, reason), "holdout": Choice(share, reason)}


def _is_on_own_data(parent: ParentSettings) -> bool:
    scored = [*parent.settings.get("val", ()), *parent.settings.get("test", ())]
    entries = scored or parent.settings.get("train", ())
    return not all(map(names_the_benchmark, entries))


def _parents_data(spec: Spec, parent: ParentSettings) -> Choices:
    """The parent's val data. Test data is for scoring once, so it is taken only if there is nothing else."""
    val = tuple(parent.settings["val"])
    choices = {"val": Choice(val, AS_IN_THE_PARENT)}
    if not val and "test" not in spec.model_fields_set:
        choices["test"] = Choice(tuple(parent.settings["test"]), AS_IN_THE_PARENT)
    return choices


def _group_of(profile: DataProfile | None) -> Choice:
    if profile is None:
        return Choice(PASSAGE)
    group = default_group(profile.documents)
    if group != PASSAGE:
        return Choice(group, "documents stay whole")
    if any(profile.documents.values()):
        return Choice(PASSAGE, f"the data names fewer than {MIN_DOCUMENTS} documents")
    return Choice(PASSAGE, "the data names no documents")


def _parents_partition(spec: Spec, val: Sequence[str], parents: Sequence[ParentSettings], known: KnownData) -> Choices:
    """A parent that validated on a part of this val data has trained on the rest, so only that part is unseen."""
    val_files = set(known.hashes(val))
    for parent in parents:
        settings = parent.settings
        is_divided = settings.get("folds") or settings.get("holdout")
        # A file that has been edited since is still mostly the data that the parent trained on.
        is_same_data = val_files.issubset(parent.val_files) or tuple(val) == tuple(settings.get("val", ()))
        if not is_divided or not val_files or not is_same_data:
            continue
        names = ["group"]
        if spec.model_fields_set.isdisjoint(["folds", "holdout"]):
            names += ["holdout", "folds", "fold"] if settings.get("folds") else ["holdout"]
        return {name: Choice(settings[name], AS_IN_THE_PARENT if settings[name] else "") for name in names}
    return {}


def _weights_to_keep(spec: TrainingSpec, val: Sequence[str], known: KnownData) -> Choice:
    """Choosing a checkpoint by a score makes that score too high, so it takes other data to report on."""
    if not val or isinstance(spec, MlmSpec):
        return Choice("last")
    if spec.patience or "best_by" in spec.model_fields_set:
        return Choice("best", "patience or best_by asks for the best checkpoint")
    test_files = known.hashes(spec.test)
    if spec.leave_out or (test_files and set(test_files).isdisjoint(known.hashes(val))):
        return Choice("best", "there is separate test data to report on")
    return Choice("last", "there is no separate test data to report a chosen checkpoint on")
