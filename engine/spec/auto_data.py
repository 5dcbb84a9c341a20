"""Choosing a run's validation data, and which weights it keeps, where the user has left those out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.data.documents import MIN_DOCUMENTS, PASSAGE, default_group
from engine.data.io.sources import names_the_benchmark
from engine.data.profile import DataProfile
from engine.spec.base import Spec
from engine.spec.mlm import MlmSpec
from engine.spec.training import TrainingSpec

AS_IN_THE_PARENT = "inherited from the parent run or model"
_HOLDOUT_SHARE = 0.2
# More would only slow each evaluation down, and take questions away from training.
_MAX_HELD_OUT_QUESTIONS = 2000


class Choice(NamedTuple):
    """A value that rqa chose for a field, and the reason, which users see as `field=value (reason)`.

    The reason is empty where the value is simply the default.
    """

    value: Any
    reason: str = ""


Choices = dict[str, Choice]
"""Choices by field name."""


@dataclass(frozen=True)
class ParentSettings:
    """What a run can inherit from a parent run, or from its base model."""

    settings: dict[str, Any]
    """A parent run's spec, or the inference settings stored with a model."""
    val_files: list[str] = field(default_factory=list)
    """The hashes of a parent run's val files."""
    longest_window: int | None = None
    """The longest input that a model accepts, in tokens."""


@dataclass(frozen=True)
class KnownData:
    """Functions that look up data by the names or paths that a spec gives."""

    hashes: Callable[[Sequence[str]], list[str]]
    """The content hashes of the files. For data that has not been read yet, the name stands in for the hash."""
    profile: Callable[[Sequence[str]], DataProfile | None]
    """The data's statistics, or None if it has not been read yet."""


def choose_data(
    spec: Spec, parents: Sequence[ParentSettings], known: KnownData, study_train: Sequence[str] = ()
) -> Choices:
    """Choose the val data, the part of it to validate on, and whether to `keep` the best or the last weights.

    Fields that the user set get no choice. `parents` are the runs or the model that the run starts from. `known` looks
    up what has been read of the data. `study_train` is the training data of the other runs in the same study.
    """
    given = spec.model_fields_set
    # `holdout` is the share of the val data to validate on, and `group` says which questions stay together then.
    choices = {"holdout": Choice(None), "group": Choice(PASSAGE)}
    # The default val data is the built-in benchmark's, which does not suit a run on the user's own data.
    if "val" not in given and any(map(names_the_benchmark, spec.val)):
        choices |= _replace_default_val(spec, parents, known, study_train)
    val = choices["val"].value if "val" in choices else spec.val

    if spec.divides_val or choices["holdout"].value:
        choices["group"] = _choose_group(known.profile(val))
    choices |= _inherit_partition(spec, val, parents, known)
    if isinstance(spec, TrainingSpec):
        choices["keep"] = _choose_weights_to_keep(spec, val, known)
    return {name: choice for name, choice in choices.items() if name not in given}


def _replace_default_val(
    spec: Spec, parents: Sequence[ParentSettings], known: KnownData, study_train: Sequence[str]
) -> Choices:
    """Choose val data in place of the default, which is the benchmark's, if the run is on the user's own data.

    `parents` are what the run starts from, and `study_train` is the training data of the other runs in its study.
    """
    train = spec.data["train"]
    if not train and parents and _is_on_user_data(parents[0]):
        return _inherit_scored_data(spec, parents[0])

    user_data = tuple(entry for entry in train or study_train if not names_the_benchmark(entry))
    if not user_data:
        return {}
    holdout_is_turned_off = "holdout" in spec.model_fields_set and spec.holdout is None
    if not spec.is_scored or holdout_is_turned_off:
        return {"val": Choice(())}
    return _hold_out_part(user_data, known.profile(user_data))


def _hold_out_part(train: tuple[str, ...], profile: DataProfile | None) -> Choices:
    """Choose to validate on a held-out part of the training data, or on nothing if no part can be held out."""
    share = _HOLDOUT_SHARE
    if profile:  # The data's statistics, which are None until it has been read.
        labelled_questions = profile.labelled
        if not labelled_questions:
            return {"val": Choice((), "the training data has no answers to validate on")}
        if profile.passages < 2:
            return {"val": Choice((), "the training data has only one passage, so none can be held out")}
        largest_share = float(f"{_MAX_HELD_OUT_QUESTIONS / labelled_questions:.2g}")  # Two significant digits.
        share = min(share, largest_share)
    reason = "no --val was given, so part of the training data is held out"
    return {"val": Choice(train, reason), "holdout": Choice(share, reason)}


def _is_on_user_data(parent: ParentSettings) -> bool:
    """Whether a parent run used the user's own data, and not only the built-in benchmark's.

    Its val and test data decide. If it has neither, its training data does.
    """
    scored = [*parent.settings.get("val", ()), *parent.settings.get("test", ())]
    entries = scored or parent.settings.get("train", ())
    return not all(map(names_the_benchmark, entries))


def _inherit_scored_data(spec: Spec, parent: ParentSettings) -> Choices:
    """Take over the parent's val data. Test data should be scored rarely, so it is taken only if there is no val."""
    val = tuple(parent.settings["val"])
    choices = {"val": Choice(val, AS_IN_THE_PARENT)}
    if not val and "test" not in spec.model_fields_set:
        choices["test"] = Choice(tuple(parent.settings["test"]), AS_IN_THE_PARENT)
    return choices


def _choose_group(profile: DataProfile | None) -> Choice:
    """Choose which questions stay together when data is divided into training and validation parts.

    They are those of one document if the data has enough documents, and else those of one passage. `profile` has the
    data's statistics, or is None if it has not been read yet.
    """
    if profile is None:
        return Choice(PASSAGE)
    group = default_group(profile.documents)  # The column that names the documents, or else `PASSAGE`.
    if group != PASSAGE:
        return Choice(group, "so that no document is split between training and validation")
    if any(profile.documents.values()):
        return Choice(PASSAGE, f"the data has fewer than {MIN_DOCUMENTS} documents, too few to split by document")
    return Choice(PASSAGE, "the data does not say which document each passage is from")


def _inherit_partition(spec: Spec, val: Sequence[str], parents: Sequence[ParentSettings], known: KnownData) -> Choices:
    """Take over the holdout or fold of a parent run that validated on a part of the same val data.

    This run starts from that parent, which has trained on the rest of the data, so only its part is still unseen.
    """
    val_files = set(known.hashes(val))
    for parent in parents:
        settings = parent.settings
        is_divided = settings.get("folds") or settings.get("holdout")
        # Equal names count too: a file that has been edited since is still mostly what the parent trained on.
        is_same_data = val_files.issubset(parent.val_files) or tuple(val) == tuple(settings.get("val", ()))
        if not is_divided or not val_files or not is_same_data:
            continue

        inherited = ["group"]  # The column whose questions stay together when the data is divided.
        if spec.model_fields_set.isdisjoint(["folds", "holdout"]):
            inherited.append("holdout")
            if settings.get("folds"):
                inherited += ["folds", "fold"]
        choices = {}
        for name in inherited:
            reason = AS_IN_THE_PARENT if settings[name] else ""
            choices[name] = Choice(settings[name], reason)
        return choices
    return {}


def _choose_weights_to_keep(spec: TrainingSpec, val: Sequence[str], known: KnownData) -> Choice:
    """Choose `keep`: the best checkpoint if the user asks for it or has separate test data, and else the last.

    Selecting a checkpoint by its val score makes that score optimistic, so a fair result then needs test data.
    """
    if not val or isinstance(spec, MlmSpec):
        return Choice("last")
    # `patience` turns on early stopping, and `leave_out` keeps one data set for testing alone.
    if spec.patience or "best_by" in spec.model_fields_set:
        return Choice("best", "--patience or --best-by asks for the best checkpoint")
    test_files = known.hashes(spec.test)
    if spec.leave_out or (test_files and set(test_files).isdisjoint(known.hashes(val))):
        return Choice("best", "separate test data gives the best checkpoint a fair score")
    return Choice("last", "without separate test data, the best checkpoint's score would be optimistic")
