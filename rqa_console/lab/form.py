"""What the console's form for a new run needs: checks, previews, costs and choices, and the launch itself."""

from pathlib import Path
from typing import TYPE_CHECKING

from rqa_console.lab.reading import RunRef, folders_of
from rqa_console.workspace.endpoints import require_reusable_endpoint
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_folder import RunFolder

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.lab.data import Preview
    from rqa_console.lab.drafts import Draft, Review

AUGMENTATION_FIELDS = ("augment", "alpha", "edit_words", "edit_place", "clean", "seed")


def review_draft(lab: "Lab", draft: "Draft") -> "Review":
    """Quickly check a draft (the form for a new run). Returns each field's error, and how many runs it would queue."""
    from rqa_console.lab.draft_checks import check_draft

    return check_draft(lab.workspace, draft, find_runs=lambda refs: folders_of(lab, refs))


def launch_draft(lab: "Lab", draft: "Draft") -> list[Run]:
    """Queue the runs of a draft (the console's form for a new run), as the equivalent `rqa run` command would."""
    from rqa_console.lab.drafts import BACKEND, NAME

    name = draft.text(NAME) or None
    backend = draft.text(BACKEND) or None
    return lab.sweep(draft.recipe, draft.axes, parents=draft.parents, name=name, backend=backend)


def preview_draft(lab: "Lab", draft: "Draft") -> list["Preview"]:
    """Apply the first augmentation in a draft (the form for a new run) to a few examples of its training data."""
    from engine.spec import spec_class
    from rqa_console.datasets.augmenting import quick_previews

    axes = draft.axes
    # Each field has a list of values, since it may be swept.
    first_values = {field: values[0] for field, values in axes.items()}
    augmentations = [name for name in axes.get("augment", ()) if name.lower() != "none"]
    first_values["augment"] = augmentations[0] if augmentations else None
    data = first_values.get("train") or spec_class(draft.recipe).model_fields["train"].default
    fields = {field: value for field, value in first_values.items() if field in AUGMENTATION_FIELDS}
    return quick_previews(lab.workspace, data, fields)


def describe_draft_cost(lab: "Lab", draft: "Draft") -> str:
    """Say how many steps and how much time the runs of a draft (the form for a new run) would take.

    This reads the data, but fetches no model.
    """
    from rqa_console.lab.draft_checks import describe_cost

    parents = folders_of(lab, draft.parents)
    return describe_cost(lab.workspace, draft, parents, lab.index.forecaster())


def write_search(lab: "Lab", run: RunRef, space: str, trials: str, patience: str) -> Path:
    """Write a study file for a hyperparameter search around a run's settings. Returns its path.

    `space` is the search space in TOML. `trials` and `patience` are numbers, as the user typed them.
    """
    from rqa_console.studies import sources

    template = lab.run(run)
    require_reusable_endpoint(lab.workspace, RunFolder(template.id, template.folder), template.spec)
    return sources.write_search(lab.workspace.root, template, space, trials, patience)


def data_choices(lab: "Lab") -> list[str]:
    """The data files and folders in the workspace, for the form to offer."""
    from rqa_console.lab.data_listing import list_data

    return list_data(lab.workspace)
