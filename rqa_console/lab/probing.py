"""Probing runs: scoring their models on edited data, such as passages with typos or distracting sentences."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from rqa_console.lab.reading import RunRef, as_list, find_with_seeds, folders_of, lineages_of, run_scores
from rqa_console.workspace.endpoints import require_reusable_endpoint
from rqa_console.workspace.inputs import inference_settings_of
from rqa_console.workspace.record import ModelOrigin
from rqa_console.workspace.run import Run, group_name, model_labels
from rqa_console.workspace.run_folder import RunFolder, has_no_model
from rqa_console.workspace.scored_on import PARTITION_FIELDS

if TYPE_CHECKING:
    from rqa_console.analysis.grids import ProbedModel
    from rqa_console.analysis.lineage import Lineages
    from rqa_console.lab import Lab
    from rqa_console.reports.scores.probe_table import ProbeTable


def probe(
    lab: "Lab", *refs: RunRef, probes: Sequence[str] = (), backend: str | None = None, **fields: Any
) -> list[Run]:
    """Queue an `eval` of each run under each probe, and one on the clean data. Returns those runs.

    A probe perturbs the questions or passages in one way, such as with typos.

    Once the runs are done, give them to `probe_table`. `probes` defaults to all probes. Evals that exist are reused or
    resumed. Each reads and scores as its run did, on that run's val data, unless `fields` of `eval` say otherwise.
    """
    from engine.augment.probes import CLEAN
    from engine.augment.probes import all_probes as all_probes
    from rqa_console.jobs.submit.sweeps import submit_sweep

    if not refs:
        raise InputError("Name the runs to probe.")
    lab.index.check_version()
    requested = as_list(probes) or all_probes()
    probe_names = list(dict.fromkeys([CLEAN, *requested]))
    runs = find_with_seeds(lab, refs, lineages_of(lab))
    # This raises for a run that cannot be probed, before anything is queued.
    axes_by_run = {run.id: _eval_axes(lab, run, fields) | {"probe": probe_names} for run in runs}
    prompted_ids = {run.id for run in runs if run.recipe == "prompt"}

    existing_evals = [run for run in lab.runs() if run.spec.get("probe")]
    # Finished evals go last, so that in `reusable` one overwrites a stopped eval with the same settings.
    existing_evals.sort(key=lambda run: run.status == "done")
    eval_ids = []
    for run_id, axes in axes_by_run.items():
        # A generative model has no weights to start from, so its probes repeat its settings and have no parent.
        recipe, parent_ids = ("prompt", []) if run_id in prompted_ids else ("eval", [run_id])
        # A fingerprint is a hash of a run's settings and inputs. Only this run's own evals are reused: those of an
        # identical run have the same fingerprints, but a table of them would bear that run's name.
        reusable = {
            existing.record.fingerprint: RunFolder(existing.id, existing.folder)
            for existing in existing_evals
            if existing.parents == parent_ids
        }
        parents = folders_of(lab, parent_ids)
        name = f"probe-{run_id}"
        evals = submit_sweep(lab.workspace, recipe, axes, parents, name, backend, lab.on_task, lab.warn, reusable)
        eval_ids += [folder.id for folder in evals]

    stopped = [run for run in lab.find(eval_ids) if not run.active and run.status != "done"]
    if stopped:
        lab.resume(*stopped, backend=backend)
    return lab.find(eval_ids)


def _eval_axes(lab: "Lab", run: Run, fields: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The fields of an `eval` that answers and scores as the run did, with `fields` on top.

    That eval will be probed: scored on examples that are perturbed, such as with typos. Only its val data is scored.
    Each value is in a list of one, as a sweep takes it.
    """
    from engine.spec import EvalSpec, PromptSpec, stored_fields

    stored = stored_fields(run.spec)
    if run.recipe == "score":
        raise has_no_model(run.id, run.recipe)
    if stored.get("probe"):
        raise InputError(f"{run.title} is a probe itself: it scores another run on perturbed data. Name that run.")
    folder = RunFolder(run.id, run.folder)
    if run.recipe == "prompt":
        require_reusable_endpoint(lab.workspace, folder, run.spec)
        inherited = {name: value for name, value in stored.items() if name not in ("recipe", "probe")}
        inherited["model"] = run.model.pinned_name if run.model else None
    else:
        # The seed is not copied, since each run would then get other typos and distractors.
        copied_fields = EvalSpec.model_fields.keys() - {"recipe", "model", "seed", "preset", "probe"}
        # Add the settings that the run really used, such as its window length and decoder.
        inherited = {name: stored[name] for name in copied_fields} | inference_settings_of(folder)
    if "val" in fields:  # The user's data is scored whole, with no hold-out or folds.
        inherited = {name: value for name, value in inherited.items() if name not in PARTITION_FIELDS}
        inherited |= {"test": (), "leave_out": None}
    elif inherited["leave_out"]:  # The run is judged on the data set that it left out, which is its test data.
        inherited |= {"val": inherited["test"], "holdout": None, "folds": None}
    else:
        inherited |= {"val": inherited["val"] or inherited["test"], "test": ()}
    spec = (PromptSpec if run.recipe == "prompt" else EvalSpec).model_validate(inherited)
    eval_fields = {name: value for name, value in inherited.items() if spec.uses(name)} | dict(fields)
    return {name: [value] for name, value in eval_fields.items()}


def probe_table(lab: "Lab", *refs: RunRef) -> "ProbeTable":
    """A table of each probed model's scores under each probe. Give it the runs that `probe` returned, once done.

    A probe is a perturbation, such as typos. Probed runs that differ only in seed or fold count as one model.
    """
    from rqa_console.analysis.samples import MIN_SEEDS
    from rqa_console.reports.scores.probe_table import ProbeTable

    evals = lab.find(refs)
    lineages = lineages_of(lab)
    evals_by_model: dict[Hashable, list[Run]] = {}
    for run in evals:
        if not run.spec.get("probe") or run.status != "done":
            raise InputError(f"{run.title} is not a finished run of `rqa probe`.")
        # An eval's sources are the runs that it builds on. Those that differ only in seed or fold share a `method_key`.
        # A source that has been deleted is only a UUID, which then serves as its key.
        methods = [
            lineages.method_key(source) if isinstance(source, Run) else source for source in lineages.sources(run)
        ]
        evals_by_model.setdefault((run.model, _prompt_settings(run), *methods), []).append(run)

    labels_of_models = model_labels(evals)
    models = []
    for model_evals in evals_by_model.values():
        label = _model_label(model_evals, lineages.runs, labels_of_models)
        models.append(_read_probed_model(lab, label, model_evals, lineages))
    # The table shows this after saying that more seeds are needed for a verdict.
    seeds_hint = f"`rqa compare RUN --seeds {MIN_SEEDS}` trains them, and `rqa probe` then takes them all."
    return ProbeTable(models, seeds_hint)


def _prompt_settings(run: Run) -> Hashable:
    """What tells one prompted model from another, apart from its seed. It is empty for any other run."""
    if run.recipe != "prompt":
        return ()
    spec = run.spec
    names = ("endpoint", "server_version", "prompt", "shots", "train", "max_reply_tokens", "precision")
    return run.model, *(str(spec[name]) for name in names)


def _read_probed_model(lab: "Lab", label: str, evals: Sequence[Run], lineages: "Lineages") -> "ProbedModel":
    """Read the scores of one model's evals, and group them by probe, which is the perturbation that each applied.

    A probe with no scores maps to None. `lineages` looks up the runs that the evals descend from.
    """
    from rqa_console.analysis.alignment import MethodRuns
    from rqa_console.analysis.grids import ProbedModel

    all_scores = run_scores(lab, [run for run in evals if run.results], lineages)
    scores_by_probe = {}
    for name in dict.fromkeys(run.spec["probe"] for run in evals):
        probe_scores = [scores for scores in all_scores if scores.run.spec["probe"] == name]
        scores_by_probe[name] = MethodRuns.of(probe_scores) if probe_scores else None
    return ProbedModel(label, scores_by_probe, lineages.with_ancestors(evals))


def _model_label(
    evals: Sequence[Run], runs_by_id: Mapping[int, Run], labels_of_models: Mapping[ModelOrigin, str]
) -> str:
    """The ids and the shared name of the runs whose models these evals scored, or else the model's name."""
    probed_ids = dict.fromkeys(parent for run in evals for parent in run.parents if parent in runs_by_id)
    if evals[0].recipe == "prompt":
        prompted = [run for run in runs_by_id.values() if run.recipe == "prompt" and not run.spec["probe"]]
        wanted = {(_prompt_settings(run), run.spec["seed"]) for run in evals}
        latest = {(_prompt_settings(run), run.spec["seed"]): run.id for run in prompted}
        probed_ids = dict.fromkeys(run_id for key, run_id in latest.items() if key in wanted)
    if not probed_ids:
        model = evals[0].model
        return labels_of_models[model] if model else evals[0].name
    ids = " ".join(str(run_id) for run_id in probed_ids)
    shared_name = group_name([runs_by_id[run_id].name for run_id in probed_ids])
    return f"{ids} {shared_name}"
