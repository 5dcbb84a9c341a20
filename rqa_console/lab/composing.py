"""What a form needs while a run is being typed."""

from pathlib import Path
from typing import TYPE_CHECKING

from rqa_console.lab.reading import RunRef, folders_of
from rqa_console.store import forecasting
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.lab.data import Preview
    from rqa_console.lab.drafts import Draft, Review


def review(lab: "Lab", draft: "Draft") -> "Review":
    from rqa_console.lab.drafts import review

    return review(lab.workspace, draft, lambda refs: folders_of(lab, refs))


def launch(lab: "Lab", draft: "Draft") -> list[Run]:
    """Does what the draft's command would."""
    from rqa_console.lab.drafts import BACKEND, NAME

    name, backend = draft.text(NAME) or None, draft.text(BACKEND) or None
    return lab.sweep(draft.recipe, draft.axes, parents=draft.parents, name=name, backend=backend)


def preview_draft(lab: "Lab", draft: "Draft") -> list["Preview"]:
    """Its first augmentation, on passages of its training data."""
    from engine.spec import spec_class
    from rqa_console.datasets.augmenting import quick_previews

    first = {field: values[0] for field, values in draft.axes.items()}
    first["augment"] = next((edit for edit in draft.axes.get("augment", ()) if edit.lower() != "none"), None)
    data = first.get("train") or spec_class(draft.recipe).model_fields["train"].default
    shown = "augment", "alpha", "edit_words", "edit_place", "clean", "seed"
    fields = {field: value for field, value in first.items() if field in shown}
    return quick_previews(lab.workspace, data, fields)


def cost_of_draft(lab: "Lab", draft: "Draft") -> str:
    """Its steps and time, in words. It reads the data, but fetches no model."""
    from rqa_console.lab.drafts import cost

    parents = folders_of(lab, draft.parents)
    paces = (
        lab.index.read(lambda store: forecasting.paces(store, lab.workspace))
        if lab.index.exists
        else forecasting.paces(None, lab.workspace)
    )
    return cost(lab.workspace, draft, parents, paces)


def write_search(lab: "Lab", run: RunRef, space: str, trials: str, patience: str) -> Path:
    from rqa_console.studies.sources import write_search

    return write_search(lab.workspace.root, lab.run(run), space, trials, patience)


def data_choices(lab: "Lab") -> list[str]:
    from rqa_console.lab.drafts import data_choices

    return data_choices(lab.workspace)
