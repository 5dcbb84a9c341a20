"""`compare`, `diff` and `plot`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import RenderableType

from engine.errors import InputError
from rqa_console.cli.common import AsJson, ManyRuns, console, open_lab, say, show, show_json, split_commas
from rqa_console.cli.output import Format, Output, OutputFile
from rqa_console.reports.render.table import Table

if TYPE_CHECKING:
    from rqa_console.reports.figure import Figure

Split = Annotated[
    str | None, typer.Option(metavar="val|test", help="Use this split. [default: the questions that the runs share]")
]
Decoder = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use this decoder's scores. [default: the runs' own, else course]")
]


def compare(
    context: typer.Context,
    runs: ManyRuns,
    group_seeds: Annotated[bool, typer.Option("--group-seeds", help="One row for runs that differ in seed.")] = False,
    pivot: Annotated[
        list[str] | None, typer.Option(metavar="DOWN,ACROSS", help="Lay the scores out by two settings.")
    ] = None,
    split: Split = None,
    decoder: Decoder = None,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs with the first, with intervals."""
    output, axes = Output.of(as_json, kind, file), split_commas(pivot)
    if pivot and len(axes) != 2:
        raise InputError("--pivot takes two settings, such as --pivot augment,alpha.")
    compared = open_lab(context).compare(*runs, split=split, decoder=decoder, group_seeds=group_seeds)
    table = compared.pivot(*axes) if axes else compared.table()
    output.send([table], lambda: compared.as_dict() | ({"pivot": table.as_dict()} if axes else {}))


def diff(
    context: typer.Context,
    runs: Annotated[tuple[str, str], typer.Argument(metavar="RUN RUN", help="Ids or names.")],
    top: Annotated[int, typer.Option(metavar="N", min=0, help="Questions to show each way. Exports hold all.")] = 5,
    split: Split = None,
    decoder: Decoder = None,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the questions that a second run won and lost."""
    output = Output.of(as_json, kind, file)
    found = open_lab(context).diff(*runs, split=split, decoder=decoder)
    settings = found.settings_table()
    drawn: list[Table | RenderableType] = [settings if settings.rows else "No setting differs."]
    drawn += [found.pair.table(with_settings=False), *map(found.draw, [*found.won[:top], *found.lost[:top]])]
    most = max(len(found.won), len(found.lost))
    drawn.append(found.tally + (f" --top {most} shows them all." if most > top else ""))
    tables = [found.questions_table()] if output.kind == "csv" else [found.pair.table(), found.questions_table()]
    output.send(tables, found.as_dict, drawn)


def plot(
    context: typer.Context,
    runs: ManyRuns,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Any metric that the runs logged, such as val_loss, lr or grad_norm. Repeatable."
        ),
    ] = None,
    smooth: Annotated[float, typer.Option(metavar="WEIGHT", min=0, max=0.999, help="Smooth the curves, as 0.9.")] = 0.0,
    file: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write a .png, .svg or .pdf file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Plot runs' curves."""
    figure = open_lab(context).plot(*runs, metrics=split_commas(metric), smoothing=smooth)
    if file:
        write_figure(figure, Path(file).expanduser())
    if as_json:
        show_json(asdict(figure))
    elif not file:
        show(drawn_figure(figure))


def write_figure(figure: "Figure", path: Path) -> None:
    from rqa_console.reports.figure_files import save_figure

    save_figure(figure, path)
    say(f"Wrote {path}", "dim")


def drawn_figure(figure: "Figure") -> RenderableType:
    from rqa_console.reports.figure_text import draw_figure

    terminal = console()
    return draw_figure(figure, terminal.width, in_colour=bool(terminal.color_system) and not terminal.no_color)
