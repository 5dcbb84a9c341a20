"""`data generate`."""

from pathlib import Path
from typing import Annotated

import typer

from engine.errors import InputError
from rqa_console.cli.common import AsJson, Backend, Data, open_lab, say, show_json, warn
from rqa_console.cli.completion import data_names, run_names
from rqa_console.cli.follow import exit_unless_done, follow
from rqa_console.reports.render.text import counted, one_line


def generate(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Write SQuAD JSON.")],
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA",
            help="Your val and test data, whose passages get no question. Repeatable.",
            autocompletion=data_names,
        ),
    ] = None,
    generator: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FOLDER", help="The sequence-to-sequence model. [default: google/flan-t5-base]"),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FOLDER", help="The reader that must answer back. [default: deepset/roberta-base-squad2]"
        ),
    ] = None,
    reader: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="A run as the reader.", autocompletion=run_names)
    ] = None,
    limit: Annotated[str | None, typer.Option(metavar="N", help="Use only N passages of each data set.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Set a field of `run generate`. Repeatable."),
    ] = None,
    backend: Backend = None,
    as_json: AsJson = False,
) -> None:
    """Write model-labelled questions for passages or plain text. The same command goes on where it stopped."""
    from rqa_console.workspace.field_parsing import parse_fields

    lab, output = open_lab(context), output.expanduser()
    lab.check_output([*data, *(without or ())], output, as_squad=True)
    flags = {"generator": generator, "model": model, "limit": limit}
    fields = parse_fields({name: value for name, value in flags.items() if value}, assignments or [])
    for name in fields.keys() & {"train", "val", "test", "without", "reader", "backend"}:
        raise InputError(
            f"{name} cannot be set here. Name the passages as DATA, and those to leave out with --without."
        )
    if not without:
        warn("With no --without, every passage may get questions. Name your val and test data there.")
    run = lab.generate(*data, without=without or (), reader=reader, backend=backend, **fields)
    follow(lab, [run] * run.active, from_start=True)
    exit_unless_done(lab.find([run]))
    count = lab.save_generated(run, output)
    say(one_line(f"Wrote {counted(count, 'model-labelled question')} to {output}."))
    if as_json:
        show_json({"questions": count, "run": run.id, "file": str(output.absolute())})
