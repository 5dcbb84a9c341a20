"""Scoring runs under the probes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from rqa_console.lab.comparing import find_with_seeds, lineages_of, run_scores
from rqa_console.lab.reading import RunRef, folders_of, several
from rqa_console.workspace.inputs import reading_settings
from rqa_console.workspace.names import group_name
from rqa_console.workspace.run_folder import RunFolder, has_no_model
from rqa_console.workspace.scored_on import PARTITION_FIELDS
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.scores.probe_table import ProbeTable


def probe(
    lab: "Lab", *refs: RunRef, probes: Sequence[str] = (), backend: str | None = None, **fields: Any
) -> list[Run]:
    """For each run, an `eval` run under each probe and a clean one. Those that exist are reused, or resumed.

    They read and score as the run does, on its val data, unless `fields` say otherwise.
    """
    from engine.augment.probes import CLEAN
    from engine.augment.probes import probes as known
    from rqa_console.jobs.submit.sweeps import submit_sweep

    if not refs:
        raise InputError("Name the runs to probe.")
    lab.index.check_version()
    names = list(dict.fromkeys([CLEAN, *(several(probes) or known())]))
    runs = find_with_seeds(lab, refs, lineages_of(lab))
    axes = {run.id: (run, _axes(run, fields) | {"probe": names}) for run in runs}
    existing = [run for run in sorted(lab.runs(), key=lambda run: run.status == "done") if run.spec.get("probe")]
    ids = []
    for run, own in axes.values():
        parents, name = folders_of(lab, [run]), f"probe-{run.id}"
        # Another run with the same fingerprint has equal probes, but a table of those would bear its name.
        reused = {one.record.fingerprint: RunFolder(one.id, one.folder) for one in existing if one.parents == [run.id]}
        queued = submit_sweep(lab.workspace, "eval", own, parents, name, backend, lab.on_task, lab.warn, reused)
        ids += [folder.id for folder in queued]
    if stopped := [run for run in lab.find(ids) if not run.active and run.status != "done"]:
        lab.resume(*stopped, backend=backend)
    return lab.find(ids)


def probe_table(lab: "Lab", *refs: RunRef) -> "ProbeTable":
    """From the runs that `probe` returned, once they are done."""
    from rqa_console.analysis.grids import ProbedModel
    from rqa_console.analysis.samples import MIN_SEEDS
    from rqa_console.analysis.score_matrix import MethodRuns
    from rqa_console.reports.scores.probe_table import ProbeTable

    runs, lineages = lab.find(refs), lineages_of(lab)
    by_model: dict[Hashable, list[Run]] = {}
    for run in runs:
        if not run.spec.get("probe") or run.status != "done":
            raise InputError(f"{run.title} is not a finished probe.")
        sources = [lineages.method_key(one) if isinstance(one, Run) else one for one in lineages.sources(run)]
        by_model.setdefault((run.spec["model"], *sources), []).append(run)

    models = []
    for own in by_model.values():
        scored = run_scores(lab, [run for run in own if run.results], lineages)
        probes = {}
        for name in dict.fromkeys(run.spec["probe"] for run in own):
            of_probe = [scores for scores in scored if scores.run.spec["probe"] == name]
            probes[name] = MethodRuns.of(of_probe) if of_probe else None
        models.append(ProbedModel(_label(own, lineages.runs), probes, lineages.with_ancestors(own)))
    return ProbeTable(
        models, f"`rqa compare RUN --seeds {MIN_SEEDS}` trains them, and `rqa probe` then takes them all."
    )


def _label(probes: Sequence[Run], everything: Mapping[int, Run]) -> str:
    """The ids and the name of the runs that were probed, or else the model's name."""
    ids = dict.fromkeys(parent for run in probes for parent in run.parents if parent in everything)
    if not ids:
        return str(probes[0].spec["model"] or probes[0].name)
    return f"{' '.join(map(str, ids))} {group_name([everything[parent].name for parent in ids])}"


def _axes(run: Run, fields: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The fields of an `eval` that reads and scores exactly as the run did."""
    from engine.spec import EvalSpec, stored_fields

    stored = stored_fields(run.spec)
    if run.recipe == "score":
        raise has_no_model(run.id)
    if stored.get("probe"):
        raise InputError(f"{run.title} is a probe itself. Name the run that it probed.")
    # Its own seed would give each run other typos and distractors.
    names = EvalSpec.model_fields.keys() - {"recipe", "model", "seed", "preset", "probe"}
    own = {name: stored[name] for name in names} | reading_settings(RunFolder(run.id, run.folder))
    if "val" in fields:
        own = {name: value for name, value in own.items() if name not in PARTITION_FIELDS}
        own |= {"test": (), "leave_out": None}
    elif own["leave_out"]:  # The run is there to be judged on what it left out.
        own |= {"val": own["test"], "holdout": None, "folds": None}
    else:
        own |= {"val": own["val"] or own["test"], "test": ()}
    spec = EvalSpec.model_validate(own)
    chosen = {name: value for name, value in own.items() if spec.uses(name)} | dict(fields)
    return {name: [value] for name, value in chosen.items()}
