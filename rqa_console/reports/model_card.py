"""The README of an exported model. It names data by name and hash, and holds no path from this machine."""

import json
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from engine.model.combination import COMBINATION
from engine.run_files import WEIGHTS
from engine.spec import SPLITS, stored_spec
from rqa_console.reports.render.exports import markdown, markdown_text
from rqa_console.reports.render.table import Cell, Column, Table
from rqa_console.reports.runs import scores_table
from rqa_console.reports.settings import settings_of, shown
from rqa_console.workspace.views import Run

_USE = """## Use

```python
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForQuestionAnswering.from_pretrained(folder)
```

`rqa ask --model FOLDER` and `rqa predict --model FOLDER` also cut long texts into windows and decode the logits, with
the settings that gave these scores.
"""
_SEVERAL = f"""
This folder holds several models. `folder` above is one of its `member-*` folders, and `{COMBINATION}` says how they
combine: an ensemble adds their logits by its `shares`, and `experts` gives each name its member.
"""


def model_card(run: Run, everything: Mapping[int, Run]) -> str:
    lineage = _lineage(run, everything)
    bases = {origin.name for made in lineage if (origin := made.record.model) and not origin.is_folder}
    front = ["---", "library_name: transformers", "pipeline_tag: question-answering"]
    front += [f"base_model: {json.dumps(sorted(bases))}"] if bases else []
    parts = [
        "\n".join([*front, "---\n"]),
        f"# {markdown_text(run.name)}\n\nA model for extractive question answering, made with rqa. "
        "The licences of its base model and its data apply.\n",
        _USE + _SEVERAL * (run.folder / WEIGHTS / COMBINATION).exists(),
        "## Scores\n\n" + (markdown(scores_table(run)) if run.results else "It was not scored.\n"),
        "## How it was made\n",
        *(markdown(_recipe(made, everything)) for made in lineage),
    ]
    return "\n".join(parts)


def _lineage(run: Run, everything: Mapping[int, Run]) -> list[Run]:
    """Oldest first."""
    parents = [everything[parent] for parent in run.parents if parent in everything]
    earlier = [ancestor for parent in parents for ancestor in _lineage(parent, everything)]
    return list({made.id: made for made in [*earlier, run]}.values())


def _recipe(run: Run, everything: Mapping[int, Run]) -> Table:
    rows: list[Sequence[Cell]] = []
    if origin := run.record.model:
        name = PurePath(origin.name).name if origin.is_folder else origin.name
        rows.append(["started from", f"{name} (revision {origin.revision[:12]})"])
    for parent in run.record.parents:
        rows.append(["started from", f"run {parent.id}" if parent.id in everything else "a run that has been removed"])
    for split, files in run.record.data.items():
        rows.append([split, ", ".join(f"{PurePath(file.name).name} (sha256 {file.sha256[:12]})" for file in files)])
    paths = stored_spec(run.spec).named_inputs
    for name, value in settings_of(run, {}).items():
        if name.split()[0] not in ("model", "from", *SPLITS) and value is not None:
            rows.append([name, PurePath(value).name if name in paths and value[0] in "/.~" else shown(value)])
    rows += [["steps", f"{run.total_steps:,}"]] if run.total_steps else []
    return Table(run.title, [Column("Setting"), Column("Value")], rows)
