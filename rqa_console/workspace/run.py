"""`Run`: what the database knows of a run, as plain data that the store fills and reports read."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from engine.display import Record, Shown, ShownList
from engine.errors import InputError
from engine.events import ACTIVE, HAS_AND_NO_ANSWER_F1, NO_DECODER, Score, Status
from engine.validation import read_stored
from rqa_console.workspace.record import RECORD, ModelOrigin, RunRecord
from rqa_console.workspace.scored_on import ScoredOn

if TYPE_CHECKING:
    from engine.evaluation.diagnosis import RunWarning

_SEED_OR_FOLD_IN_NAME = re.compile(r"-(parent\.)*(seed|fold)\d+")
_RUNS_NAMED_IN_SUMMARY = 8


@dataclass(frozen=True, repr=False)
class Run(Shown):
    """A snapshot of a run: its state, its record and its results.

    The console lists runs by the ten thousand, so the JSON in them is parsed only when it is asked for.
    """

    id: int
    name: str
    recipe: str
    status: Status
    error: str | None
    activity: str | None
    """What a running run is doing, or what a queued one waits for."""
    step: int
    total_steps: int | None
    kept_step: int | None
    """The step whose weights were kept."""
    excluded_from_training: int
    """How many training questions were dropped because the val or test data has their passage."""
    loss: float | None
    f1: float | None
    """Over all the data sets, by the run's own decoder: the final score, or until then the latest evaluation."""
    em: float | None
    has_answer_f1: float | None
    no_answer_f1: float | None
    abstained: float | None
    """The percentage of the questions to which the run gave no answer."""
    never_f1: float | None
    """The F1 of never answering, which is the percentage of the questions that are unanswerable."""
    warnings: list["RunWarning"]
    tokens_per_second: float | None
    seconds_left: float | None
    host: str | None
    pid: int | None
    job: str | None
    """The id of the run's latest Slurm job."""
    created: float
    started: float | None
    ended: float | None
    seconds: float | None
    """The time spent working, without the pauses between attempts."""
    windows_computed: int | None
    """The windows that the run's evaluations put through an encoder. None if it has made none, or predates 0.3."""
    windows_cached: int | None
    """The windows that its evaluations found in the logit cache instead."""
    tags: list[str]
    parents: list[int]
    results: Sequence[Score]
    """The final scores, by split, data set and decoder."""

    # `as_dict` leaves out the fields from here on, or gives them in another form.
    journal_offset: int
    """How many bytes of the journal this snapshot reflects."""
    silent: int | None
    study: str | None
    sweep: str | None
    note: str
    decoder: str
    """The run's own decoder, which `f1` and `em` come from."""
    test_f1: float | None
    runs_folder: Path
    folder_name: str
    spec_json: str
    data_json: str
    record_json: str
    costs_json: str | None

    @property
    def title(self) -> str:
        return f"Run {self.id} ({self.name})"

    @property
    def folder(self) -> Path:
        return self.runs_folder / self.folder_name

    @property
    def active(self) -> bool:
        """Whether the run is queued or running."""
        return self.status in ACTIVE

    @property
    def is_silent(self) -> bool:
        """Whether the run is running, but shows no sign of life. Its `activity` then says for how long."""
        return self.status == "running" and bool(self.silent)

    @property
    def stopped_early(self) -> bool:
        """Whether early stopping (`patience`) ended the run before its last step."""
        return self.status == "done" and 0 < self.step < (self.total_steps or 0)

    @property
    def node(self) -> str | None:
        """The host on which the run's Slurm job runs or ran."""
        return self.host if self.job and self.status != "queued" else None

    @cached_property
    def record(self) -> RunRecord:
        """The validated record. This loads pydantic, which listing runs avoids."""
        return read_stored(RunRecord, self.record_json, self.folder / RECORD)

    @cached_property
    def _parsed_record(self) -> Any:
        return json.loads(self.record_json)

    @cached_property
    def _parsed_spec(self) -> Any:
        return json.loads(self.spec_json)

    @property
    def spec(self) -> dict[str, Any]:
        """The value of each of the recipe's fields, in a new dict that the caller may change."""
        return dict(self._parsed_spec)

    @property
    def model(self) -> ModelOrigin | None:
        """The model that the run started from, or None if it has parents or uses no model.

        Compare runs by this, since the spec's `model` may name the same weights with or without `@REVISION`.
        """
        stored = self._parsed_record["model"]
        if not stored:
            return None
        return ModelOrigin(stored["name"], stored["revision"], stored["is_folder"])

    @property
    def resolved(self) -> dict[str, str]:
        """The fields that rqa chose, each with its reason. The reason is empty where the value is the default."""
        return dict(self._parsed_record.get("resolved", {}))

    @property
    def cost(self) -> dict[str, dict[str, float | None]]:
        """By split, the mean `seconds`, `input_tokens` and `output_tokens` of a question, where they were measured."""
        return dict(json.loads(self.costs_json or "{}"))

    @cached_property
    def scored_on(self) -> ScoredOn | None:
        """The questions that `f1` and `em` were measured on."""
        return ScoredOn.of(self._parsed_spec, json.loads(self.data_json))

    @cached_property
    def tested_on(self) -> ScoredOn | None:
        """The questions that `test_f1` was measured on."""
        return ScoredOn.of(self._parsed_spec, json.loads(self.data_json), "test")

    @property
    def chose_weights(self) -> bool:
        """Whether the run's val scores decided which weights it kept."""
        return bool(self.total_steps) and self.spec.get("keep") == "best"

    @property
    def has_several_answers(self) -> bool:
        """Whether the run's answers are sets of spans."""
        return bool(self._parsed_spec.get("answers") == "all")

    @property
    def uses_retrieval(self) -> bool:
        """Whether a search chose the windows that the run read."""
        return bool(self._parsed_spec.get("top_windows") or self._parsed_spec.get("collection"))

    @property
    def is_on_the_benchmark(self) -> bool:
        """Whether the val or test data is in one of the benchmark's folders, such as `oodomain_val`."""
        from engine.data.io.sources import names_the_benchmark

        return any(map(names_the_benchmark, [*self.spec["val"], *self.spec["test"]]))

    @property
    def uses_own_cut(self) -> bool:
        """Whether `rqa data fetch` sampled any of the run's data itself, so that it differs from the benchmark's."""
        files_by_split = json.loads(self.data_json)
        return any(file.get("own_cut") for files in files_by_split.values() for file in files)

    def decoder_for(self, asked: str | None) -> str:
        """The span decoder that was asked for, or else the run's own.

        A run that only scored a file of predictions has no decoder, so `asked` is ignored for it.
        """
        if asked and self.decoder != NO_DECODER:
            return asked
        return self.decoder

    def scored_splits(self, split: str | None = None, decoder: str | None = None) -> list[str]:
        """The splits that the run has scores on, test first, or just `split`. Raises if it lacks what is asked for."""
        from engine.spec import Decoder

        decoder = self.decoder_for(decoder)
        if split not in (None, "val", "test"):
            raise InputError(f"There is no split {split!r}. Choose val or test.")
        if decoder not in (*get_args(Decoder), self.decoder):
            raise InputError(f"There is no decoder {decoder!r}. Choose one of: {', '.join(get_args(Decoder))}.")
        if not self.results:
            why = "it has no val or test data" if self.status == "done" else f"its status is {self.status}"
            raise InputError(f"{self.title} has no scores: {why}.")
        splits = sorted({score["split"] for score in self.results if score["decoder"] == decoder})
        if not splits:
            raise InputError(
                f"{self.title} has no {decoder} scores. `rqa run eval --from {self.id} --decoder {decoder}` makes them."
            )
        if split and split not in splits:
            raise InputError(f"{self.title} has no {split} data. Leave out --split to match questions by content.")
        return [split] if split else splits

    def as_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        field_names = [field.name for field in fields(Run)]
        # The fields that `Run` declares before `journal_offset` are printed unchanged.
        printed_as_they_are = field_names[: field_names.index("journal_offset")]
        content = {name: getattr(self, name) for name in printed_as_they_are}
        content["results"] = list(self.results)
        record = json.loads(self.record_json)  # Parsed anew, so that the caller may change the result.
        for name in ("uuid", "note", "fingerprint", "study", "model", "data", "spec"):
            content[name] = record[name]
        return content | {
            "cost": self.cost,
            "folder": str(self.folder),
            "backend": record["setting"].get("backend", "local"),
            "inputs": record.get("inputs"),
            "node": self.node,
            "resolved": self.resolved,  # The fields that rqa chose, each with the reason.
            "scored_on": self.scored_on.as_dict() if self.scored_on else None,
            "silent": self.is_silent,  # Whether it is running, but shows no sign of life.
            "stopped_early": self.stopped_early,
        }

    def _summary(self) -> str:
        text = f"{self.title}: {self.status}"
        if self.f1 is not None:
            text += f", F1 {self.f1:.2f}, EM {self.em or 0:.2f} on {self.scored_on}"
        for warning in self.warnings:
            text += f", {warning['kind']}"
        if self.error:
            text += f". {self.error}"
        return text

    def _records(self) -> Sequence[Record]:
        return self.results

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        """The columns of the table of scores that shows the run. They do not depend on the available `names`."""
        columns = ["split", "dataset", "decoder", "n", "f1", "em"]
        if self.never_f1:  # Never answering scores above 0 only if the data has unanswerable questions.
            columns += HAS_AND_NO_ANSWER_F1
        return columns


class Runs(ShownList[Run]):
    """A list of runs that shows as a table of their scores and settings in a notebook."""

    def _summary(self) -> str:
        noun = "run" if len(self) == 1 else "runs"
        names = ", ".join(f"{run.id} {run.name}" for run in self[:_RUNS_NAMED_IN_SUMMARY])
        return f"{len(self):,} {noun}: {names}"

    def _records(self) -> Sequence[Record]:
        """A row for each run: its state and scores, and then its spec."""
        scores = ("f1", "em", "test_f1", *HAS_AND_NO_ANSWER_F1)
        attributes = ("id", "name", "status", *scores, "step", "seconds", "tags", "parents")
        records = []
        for run, spec in zip(self, self._comparable_specs(), strict=True):
            record = {name: getattr(run, name) for name in attributes}
            record["scored_on"] = str(run.scored_on or "")
            record["warnings"] = [warning["kind"] for warning in run.warnings]
            records.append(record | spec)
        return records

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        """The columns to show: the scores and, of the available columns `names`, the settings in which runs differ."""
        columns = ["id", "name", "status", "f1", "em", "scored_on", "test_f1"]
        if any(run.never_f1 for run in self):  # Never answering scores above 0 only on unanswerable questions.
            columns += HAS_AND_NO_ANSWER_F1
        columns.append("warnings")
        specs = self._comparable_specs()
        for name in names:
            distinct_values = {repr(spec[name]) for spec in specs if name in spec}
            if len(distinct_values) > 1:
                columns.append(name)
        return columns

    def _comparable_specs(self) -> list[dict[str, Any]]:
        """Each run's spec, whose `model` is the same text for the same weights, and differs for other weights."""
        labels = model_labels(self)
        specs = []
        for run in self:
            spec = run.spec
            model = run.model
            if model:
                spec["model"] = labels[model]
            specs.append(spec)
        return specs


class Attempt(NamedTuple):
    """One start or resumption of a run, and the machine that it ran on."""

    started: float
    first_step: int
    host: str
    device: str | None
    precision: str | None
    threads: int | None
    versions: dict[str, str]


@dataclass(frozen=True)
class History:
    """A run's attempts and the warnings that it logged, oldest first."""

    attempts: list[Attempt]
    notices: list[str]


def model_labels(runs: Sequence[Run]) -> dict[ModelOrigin, str]:
    """What a table calls each of the runs' models: its name, with `@REVISION` only if they use several revisions."""
    models = {run.model for run in runs if run.model}
    revision_counts = Counter(model.name for model in models)
    labels = {}
    for model in models:
        has_other_revisions = revision_counts[model.name] > 1
        labels[model] = f"{model.name}@{model.revision}" if has_other_revisions else model.name
    return labels


def strip_seed_and_fold(name: str) -> str:
    """A run's name without the seed and the fold that a sweep put in it: `lr3-seed1` becomes `lr3`."""
    return _SEED_OR_FOLD_IN_NAME.sub("", name)


def group_name(names: Sequence[str]) -> str:
    """One name for several runs: what their names share apart from seeds and folds, or else the first name.

    Commands that compare runs accept that name for the group.
    """
    base_names = {strip_seed_and_fold(name) for name in names}
    if len(names) > 1 and len(base_names) == 1:
        return base_names.pop()
    return names[0]
