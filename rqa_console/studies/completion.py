"""Completing the fields that a user gave to a whole spec. This happens once, when a run is planned."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from engine.spec import Spec, parse_spec
from engine.spec.auto_data import Choices, KnownData, ParentSettings, choose_data
from engine.spec.auto_settings import Evidence, choose_settings
from engine.spec.neutral import PREVIOUS_DEFAULTS
from rqa_console.studies.catalog import Catalog


class CompletedSpec(NamedTuple):
    """A spec in which nothing is left to choose."""

    spec: Spec
    resolved: dict[str, str]
    """The fields that rqa chose, each with the reason. The reason is empty where the value is simply the default."""


def complete_spec(
    fields: Mapping[str, Any],
    catalog: Catalog,
    parents: Sequence[ParentSettings],
    teacher: ParentSettings | None = None,
    study_train: Sequence[str] = (),
) -> CompletedSpec:
    """Choose the settings that `fields` omit, from the parents, the teacher, and the catalog's data and model.

    `study_train` is the training data that all the stages of the run's study share, if there is such data.
    """
    if catalog.has_previous_defaults:  # rqa 0.2 started the study, so it keeps that release's fixed defaults.
        return CompletedSpec(parse_spec({"preset": PREVIOUS_DEFAULTS, **fields}, len(parents)), {})

    spec = parse_spec(fields, len(parents))
    if spec.folds and study_train and "val" not in fields and not spec.data["train"]:
        # A run that does not train is scored on the folds of the data that the study's other runs train on.
        fields = {**fields, "val": study_train}
        spec = parse_spec(fields, len(parents))

    # The data is chosen first, since the other settings depend on it.
    known_data = KnownData(catalog.file_hashes, catalog.data_profile)
    choices = choose_data(spec, parents, known_data, study_train)
    spec = parse_spec({**fields, **_chosen_values(choices)}, len(parents))

    stored_spec = catalog.resolve(spec)
    data = catalog.data_of(stored_spec)
    # What the other settings are chosen from: statistics of the data, and the settings of the parents and teacher.
    evidence = Evidence(
        train=catalog.total_profile(data.get("train", [])),
        scored=catalog.total_profile([*data.get("val", []), *data.get("test", [])]),
        parents=parents or [catalog.parent_settings(stored_spec.model or "")],
        teacher=teacher,
    )
    choices |= choose_settings(spec, evidence)
    spec = parse_spec({**fields, **_chosen_values(choices)}, len(parents))
    return CompletedSpec(spec, {name: choice.reason for name, choice in choices.items()})


def _chosen_values(choices: Choices) -> dict[str, Any]:
    return {name: choice.value for name, choice in choices.items()}
