"""Training more seeds of the methods in a comparison, so that a difference can be told from seed noise."""

from typing import TYPE_CHECKING, Any

from engine.display import format_count
from rqa_console.lab.reading import RunRef, find_with_seeds, folders_of, lineages_of, run_scores
from rqa_console.reports.render.text import rough_duration
from rqa_console.workspace.endpoints import require_reusable_endpoint
from rqa_console.workspace.run import Run, strip_seed_and_fold
from rqa_console.workspace.run_folder import RunFolder

if TYPE_CHECKING:
    from rqa_console.analysis.missing_seeds import Repeat, SeedPlan
    from rqa_console.lab import Lab


def plan_seeds(lab: "Lab", *refs: RunRef, seeds: int = 3) -> "SeedPlan":
    """Plan the runs that would bring each trained method to `seeds` seeds. Nothing is queued until `add_seeds`.

    A method is a set of runs that differ only in seed or fold.
    """
    from rqa_console.analysis import missing_seeds
    from rqa_console.analysis.alignment import methods_of

    lineages = lineages_of(lab)
    runs = find_with_seeds(lab, refs, lineages)
    scores = run_scores(lab, runs, lineages)
    return missing_seeds.plan_seeds(methods_of(scores, group_seeds=True), lineages, seeds)


def describe_seed_plan(plan: "SeedPlan") -> str:
    """A sentence that says how many runs the plan adds, and how long they will take."""
    if not plan.repeats and not plan.unfinished:
        return "No seed is missing."
    if not plan.repeats:
        return f"Waiting for {format_count(len(plan.unfinished), 'run')}."
    # Each of `repeats` is a planned copy of a run, its `template`.
    names = ", ".join(dict.fromkeys(strip_seed_and_fold(repeat.template.name) for repeat in plan.repeats))
    return (
        f"Adding seeds needs {format_count(len(plan.repeats), 'run')} ({names}). "
        f"That takes about {rough_duration(plan.seconds)}, with one run at a time."
    )


def add_seeds(lab: "Lab", plan: "SeedPlan", backend: str | None = None) -> list[Run]:
    """Queue the plan's new runs, and resume its stopped ones. Returns all the runs to compare."""
    from rqa_console.analysis.missing_seeds import Repeat
    from rqa_console.workspace.inputs import data_files_of

    # Each of `repeats` is a planned copy of a run, its `template`, with another seed. This raises if the template's
    # data has changed, since the copy would then differ in more than its seed.
    for repeat in plan.repeats:
        template = repeat.template
        require_reusable_endpoint(lab.workspace, RunFolder(template.id, template.folder), template.spec)
        data_files_of(lab.workspace, template.record)
    stopped = [run for run in plan.unfinished if not run.active]
    if stopped:
        lab.resume(*stopped, backend=backend)

    # A `Repeat` has no id until it is queued.
    queued_ids: dict[Repeat, int] = {}

    def run_id_for(member: "Run | Repeat") -> int:
        return queued_ids[member] if isinstance(member, Repeat) else member.id

    # `sources` maps each run that the template builds on to the run or `Repeat` that replaces it. Parents come before
    # their children in the plan, so each of those already has an id.
    for repeat in plan.repeats:
        new_ids = {old_id: run_id_for(source) for old_id, source in repeat.sources.items()}
        queued_ids[repeat] = _queue_repeat(lab, repeat, new_ids, backend)
    return lab.find([run_id_for(member) for member in plan.members])


def _queue_repeat(lab: "Lab", repeat: "Repeat", new_ids: dict[int, int], backend: str | None) -> int:
    """Queue a copy of `repeat.template` with a new seed, and return its id.

    `new_ids` maps the id of each run that the template builds on to the run that the copy builds on instead.
    """
    from rqa_console.jobs.submit.sweeps import submit_sweep

    template = repeat.template
    axes = {name: [value] for name, value in _repeat_fields(repeat, new_ids).items()}
    parents = folders_of(lab, [new_ids[parent] for parent in template.parents])
    name = f"{strip_seed_and_fold(template.name)}-seed{repeat.seed}"
    if template.spec.get("folds"):
        name += f"-fold{template.spec['fold']}"
    backend = backend or template.record.launch_env.backend
    (run,) = submit_sweep(lab.workspace, template.recipe, axes, parents, name, backend, lab.on_task, lab.warn)
    return run.id


def _repeat_fields(repeat: "Repeat", new_ids: dict[int, int]) -> dict[str, Any]:
    """The fields for a copy of the run `repeat.template` with a new seed.

    `new_ids` maps the id of each run that the template builds on to the id of the run that the copy builds on instead.
    Every field that has an effect is given, and the model's commit on the Hub too, so that nothing is chosen anew.
    """
    from engine.spec import stored_spec
    from rqa_console.analysis.lineage import depends_on_seed
    from rqa_console.workspace.inputs import inference_settings_of

    template = repeat.template
    record = template.record
    spec = stored_spec(template.spec)
    fields = {name: value for name, value in vars(spec).items() if spec.uses(name) and name != "recipe"}
    if "no_answer" in fields:  # An old record may hold `auto` here, so take the value that the run really used.
        fields["no_answer"] = inference_settings_of(RunFolder(template.id, template.folder))["no_answer"]
    if fields.get("no_answer") == "off":
        fields.pop("no_answer_threshold", None)
    if depends_on_seed(template):
        fields["seed"] = repeat.seed
    if record.model and not record.model.is_folder:
        fields["model"] = record.model.pinned_name
    # A field such as `teacher` may name a run. The record lists such inputs by their role, which is what they are used
    # for, and which the recipe declares for each field. An input's `run` is the id of the run.
    inputs_by_role = record.inputs or {}
    for name, declared in spec.named_inputs.items():
        for source in inputs_by_role.get(declared.role, ()):
            if source.run in new_ids:
                fields[name] = str(new_ids[source.run])
    return fields


def unfinished_with_ancestors(lab: "Lab", *refs: RunRef) -> list[Run]:
    """The runs that are not done, among the given runs and all that they build on."""
    runs = lineages_of(lab).with_ancestors(lab.find(refs))
    return [run for run in runs if run.status != "done"]
