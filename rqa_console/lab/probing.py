"""Scoring runs under the probes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from rqa_console.lab.reading import RunRef, folders_of, several
from rqa_console.lab.reports import graded, runs_by_id
from rqa_console.workspace.inputs import reading_settings
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.scores.probe_table import ProbeTable

_PARTITION_FIELDS = ("holdout", "folds", "fold", "group")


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
    axes = {run.id: (run, _axes(run, fields) | {"probe": names}) for run in lab.find(refs)}
    existing = {
        run.record.fingerprint: run
        for run in sorted(lab.runs(), key=lambda run: run.status == "done")
        if run.spec.get("probe")
    }
    reused = dict(zip(existing, folders_of(lab, list(existing.values())), strict=True))
    ids = []
    for run, own in axes.values():
        parents, name = folders_of(lab, [run]), f"probe-{run.id}"
        queued = submit_sweep(lab.workspace, "eval", own, parents, name, backend, lab.on_task, lab.warn, reused)
        ids += [folder.id for folder in queued]
    if stopped := [run for run in lab.find(ids) if not run.active and run.status != "done"]:
        lab.resume(*stopped, backend=backend)
    return lab.find(ids)


def probe_table(lab: "Lab", *refs: RunRef) -> "ProbeTable":
    """From the runs that `probe` returned, once they are done."""
    from rqa_console.reports.scores.comparison import Side
    from rqa_console.reports.scores.probe_table import Probed, ProbeTable, lineage_of

    runs, everything = lab.find(refs), runs_by_id(lab)
    for run in (run for run in runs if not run.spec.get("probe") or run.status != "done"):
        raise InputError(f"{run.title} is not a finished probe.")
    by_model: dict[tuple[object, ...], list[Run]] = {}
    for run in runs:
        by_model.setdefault(tuple(run.parents) or (run.spec["model"],), []).append(run)
    models = []
    for own in by_model.values():
        scored = graded(lab, [run for run in own if run.results], everything, None, own[0].spec["decoder"])
        sides = {one.run.id: Side(one.run.name, [one]) for one in scored}
        parent = everything.get(own[0].parents[0]) if own[0].parents else None
        label = f"{parent.id} {parent.name}" if parent else own[0].spec["model"] or own[0].name
        models.append(Probed(label, {run.spec["probe"]: sides.get(run.id) for run in own}, lineage_of(own, everything)))
    return ProbeTable.of(models)


def _axes(run: Run, fields: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The fields of an `eval` that reads and scores exactly as the run did."""
    from engine.spec import EvalSpec, stored_fields

    stored = stored_fields(run.spec)
    if stored.get("probe"):
        raise InputError(f"{run.title} is a probe itself. Name the run that it probed.")
    # Its own seed would give each run other typos and distractors.
    names = EvalSpec.model_fields.keys() - {"recipe", "model", "seed", "preset", "probe"}
    own = {name: stored[name] for name in names} | reading_settings(RunFolder(run.id, run.folder))
    if "val" in fields:
        own = {name: value for name, value in own.items() if name not in _PARTITION_FIELDS}
        own |= {"test": (), "leave_out": None}
    elif own["leave_out"]:  # The run is there to be judged on what it left out.
        own |= {"val": own["test"], "holdout": None, "folds": None}
    else:
        own |= {"val": own["val"] or own["test"], "test": ()}
    spec = EvalSpec.model_validate(own)
    chosen = {name: value for name, value in own.items() if spec.uses(name)} | dict(fields)
    return {name: [value] for name, value in chosen.items()}
