"""Adding the seeds that a comparison lacks."""

from typing import TYPE_CHECKING, Any

from rqa_console.lab.comparing import find_with_seeds, lineages_of, run_scores
from rqa_console.lab.reading import RunRef, folders_of
from rqa_console.reports.render.text import counted, rough_duration
from rqa_console.workspace.names import stem
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.analysis.missing_seeds import Repeat, SeedPlan
    from rqa_console.lab import Lab


def plan_seeds(lab: "Lab", *refs: RunRef, seeds: int = 3) -> "SeedPlan":
    """The runs that would bring each trained method to so many seeds. Nothing is queued."""
    from rqa_console.analysis.missing_seeds import plan_seeds
    from rqa_console.analysis.score_matrix import methods_of

    lineages = lineages_of(lab)
    scores = run_scores(lab, find_with_seeds(lab, refs, lineages), lineages)
    return plan_seeds(methods_of(scores, group_seeds=True), lineages, seeds)


def describe_seed_plan(plan: "SeedPlan") -> str:
    if not plan.repeats:
        return f"Waiting for {counted(len(plan.unfinished), 'run')}." if plan.unfinished else "No seed is missing."
    names = ", ".join(dict.fromkeys(stem(repeat.template.name) for repeat in plan.repeats))
    return (
        f"The missing seeds take {counted(len(plan.repeats), 'run')} ({names}), "
        f"and about {rough_duration(plan.seconds)} with one run at a time."
    )


def add_seeds(lab: "Lab", plan: "SeedPlan", backend: str | None = None) -> list[Run]:
    """Queue the plan's runs, and resume those of them that have stopped. Returns all the runs to compare."""
    from rqa_console.analysis.missing_seeds import Repeat
    from rqa_console.jobs.submit.sweeps import submit_sweep
    from rqa_console.workspace.inputs import data_files_of

    for repeat in plan.repeats:  # On a file that has changed, a new run would be of another method.
        data_files_of(lab.workspace, repeat.template.record)
    stopped = [run for run in plan.unfinished if not run.active]
    if stopped:
        lab.resume(*stopped, backend=backend)

    queued: dict[Repeat, int] = {}

    def id_of(member: "Run | Repeat") -> int:
        return queued[member] if isinstance(member, Repeat) else member.id

    for repeat in plan.repeats:
        template = repeat.template
        new_ids = {old_id: id_of(source) for old_id, source in repeat.sources.items()}
        axes = {name: [value] for name, value in _fields_of(repeat, new_ids).items()}
        parents = folders_of(lab, [new_ids[parent] for parent in template.parents])
        name = f"{stem(template.name)}-seed{repeat.seed}"
        if template.spec.get("folds"):
            name += f"-fold{template.spec['fold']}"
        own_backend = backend or template.record.launch_env.backend
        (run,) = submit_sweep(lab.workspace, template.recipe, axes, parents, name, own_backend, lab.on_task, lab.warn)
        queued[repeat] = run.id
    return lab.find(list(map(id_of, plan.members)))


def unfinished_behind(lab: "Lab", *refs: RunRef) -> list[Run]:
    """Those of the runs, and of all that they build on, that are not done."""
    return [run for run in lineages_of(lab).with_ancestors(lab.find(refs)) if run.status != "done"]


def _fields_of(repeat: "Repeat", new_ids: dict[int, int]) -> dict[str, Any]:
    """Every field of the template that has an effect, so that nothing is chosen anew."""
    from engine.spec import stored_spec
    from rqa_console.analysis.lineage import trains
    from rqa_console.workspace.inputs import reading_settings
    from rqa_console.workspace.run_folder import RunFolder

    template, record = repeat.template, repeat.template.record
    spec = stored_spec(template.spec)
    fields = {name: value for name, value in vars(spec).items() if spec.uses(name) and name != "recipe"}
    fields["no_answer"] = reading_settings(RunFolder(template.id, template.folder))["no_answer"]
    if fields["no_answer"] == "off":
        fields.pop("no_answer_threshold", None)
    if trains(template):
        fields["seed"] = repeat.seed
    if record.model and not record.model.is_folder:
        fields["model"] = f"{record.model.name}@{record.model.revision}"
    for name, mark in spec.named_inputs.items():
        for source in (record.inputs or {}).get(mark.role, ()):
            if source.run in new_ids:
                fields[name] = str(new_ids[source.run])
    return fields
