"""The command `data generate`, which has a model write questions for unlabelled passages."""

from pathlib import Path
from typing import Annotated

import typer

from engine.display import format_count
from engine.errors import InputError
from rqa_console.cli.common import AsJson, Backend, Data, open_lab, say, show_json, warn
from rqa_console.cli.completion import complete_data, complete_run
from rqa_console.cli.follow import exit_unless_done, follow_runs
from rqa_console.lab.data import check_output
from rqa_console.reports.render.text import one_line

_MODELS = "Models"
# The command sets these from its own arguments.
_RESERVED_FIELDS = {"train", "val", "test", "without", "reader", "backend"}


def generate(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The SQuAD JSON file to write.")],
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA",
            help="Your val and test data. Its passages get no questions, so they stay out of training. Repeatable.",
            autocompletion=complete_data,
        ),
    ] = None,
    limit: Annotated[str | None, typer.Option(metavar="N", help="Use only N passages of each data set.")] = None,
    generator: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FOLDER",
            help="The sequence-to-sequence model that writes the questions. [default: google/flan-t5-base]",
            rich_help_panel=_MODELS,
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FOLDER",
            help="The model that checks the questions. A question is kept only if this model finds its answer. "
            "[default: deepset/roberta-base-squad2]",
            rich_help_panel=_MODELS,
        ),
    ] = None,
    reader: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="RUN",
            help="Check the questions with this run's model, in place of --model.",
            autocompletion=complete_run,
            rich_help_panel=_MODELS,
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Set a field of `rqa run generate`. Repeatable."),
    ] = None,
    backend: Backend = None,
    as_json: AsJson = False,
) -> None:
    """Write model-labelled questions for passages or plain text.

    If it is interrupted, the same command continues where it stopped.
    """
    from rqa_console.workspace.field_parsing import parse_fields

    lab = open_lab(context)
    output = output.expanduser()
    excluded_data = without or []
    check_output(lab, [*data, *excluded_data], output, as_squad=True)

    flags = {"generator": generator, "model": model, "limit": limit}
    given_flags = {name: value for name, value in flags.items() if value}
    fields = parse_fields(given_flags, assignments or [])
    reserved = fields.keys() & _RESERVED_FIELDS
    if reserved:
        raise InputError(
            f"{min(reserved)} cannot be set here. Name the passages as DATA, and those to leave out with --without."
        )
    if not excluded_data:
        warn(
            "With no --without, every passage may get questions, including those that you test on. "
            "Name your val and test data with --without."
        )

    run = lab.generate(*data, without=excluded_data, reader=reader, backend=backend, **fields)
    if run.active:  # The same command may have finished it earlier.
        follow_runs(lab, [run], from_start=True)
    exit_unless_done(lab.find([run]))

    question_count = lab.save_generated(run, output)
    say(one_line(f"Wrote {format_count(question_count, 'model-labelled question')} to {output}."))
    if as_json:
        show_json({"questions": question_count, "run": run.id, "file": str(output.absolute())})
