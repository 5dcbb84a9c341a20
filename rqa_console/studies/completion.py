"""From the fields that a user gave to a whole spec. It is done once, when a run is planned, and then stored."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from engine.spec import Spec, parse_spec
from engine.spec.auto_data import Choices, KnownData, ParentSettings, choose_data
from engine.spec.auto_settings import Evidence, choose_settings
from engine.spec.neutral import PREVIOUS_DEFAULTS
from rqa_console.studies.catalog import Catalog


class Completed(NamedTuple):
    spec: Spec
    resolved: dict[str, str]
    """The fields that rqa chose, each with its reason. The reason is empty where the value is simply the default."""


def complete(
    fields: Mapping[str, Any],
    catalog: Catalog,
    parents: Sequence[ParentSettings],
    teacher: ParentSettings | None = None,
    study_train: Sequence[str] = (),
) -> Completed:
    """Choose what `fields` leave open, from the parents and from the data and the model that the catalog has pinned."""
    if catalog.has_previous_defaults:
        return Completed(parse_spec({"preset": PREVIOUS_DEFAULTS, **fields}, len(parents)), {})

    spec = parse_spec(fields, len(parents))
    if spec.folds and study_train and "val" not in fields and not spec.data["train"]:
        # A run that does not train is scored on the folds of the data that the study's other runs train on.
        fields = {**fields, "val": study_train}
        spec = parse_spec(fields, len(parents))
    choices = choose_data(spec, parents, KnownData(catalog.hashes_of, catalog.profile_of), study_train)
    spec = parse_spec({**fields, **_values(choices)}, len(parents))

    stored = catalog.resolve(spec)
    data = catalog.data_of(stored)
    evidence = Evidence(
        train=catalog.total_profile(data.get("train", [])),
        scored=catalog.total_profile([*data.get("val", []), *data.get("test", [])]),
        parents=parents or [catalog.start_named(stored.model or "")],
        teacher=teacher,
    )
    choices |= choose_settings(spec, evidence)
    spec = parse_spec({**fields, **_values(choices)}, len(parents))
    return Completed(spec, {name: choice.reason for name, choice in choices.items()})


def _values(choices: Choices) -> dict[str, Any]:
    return {name: choice.value for name, choice in choices.items()}
