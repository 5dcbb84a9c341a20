"""`demo`."""

from typing import Any

import typer

from rqa_console.cli.common import AsJson, open_lab, say
from rqa_console.cli.follow import follow_and_report

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"


def demo(context: typer.Context, as_json: AsJson = False) -> None:
    """Train a tiny BERT on bundled data."""
    from rqa_console.studies.demo_data import write_demo_data

    lab = open_lab(context)
    write_demo_data(lab.workspace.datasets)
    say("The demo's data is model-written: history passages to learn from, and cooking passages to be tested on.")
    history: dict[str, Any] = {"train": "demo/history_train", "val": "demo/history_val", "test": "demo/cooking_val"}
    cooking: dict[str, Any] = {"train": "demo/cooking_train", "val": "demo/cooking_val"}
    untrained = lab.submit("eval", name="demo-untrained", model=TINY_BERT, val="demo/history_val")
    baseline = lab.submit("baseline", name="demo-baseline", model=TINY_BERT, lr=1e-3, eval_every=20, **history)
    finetune = lab.submit("finetune", name="demo-finetune", parents=[baseline], lr=3e-4, **cooking)
    follow_and_report(lab, [untrained, baseline, finetune], as_json, as_list=True, from_start=True)
