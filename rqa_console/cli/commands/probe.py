"""The command `probe`, which measures how much runs lose when their questions or passages are perturbed."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from engine.errors import InputError
from rqa_console.cli.common import AsJson, Backend, Detach, ManyRuns, open_lab, say, split_commas
from rqa_console.cli.completion import complete_data
from rqa_console.cli.figures import GridFigure, GridOutput
from rqa_console.cli.follow import exit_unless_done, follow_runs, report_runs
from rqa_console.cli.output import Format, OutputFile

_WHAT = "What to probe"


def probe(
    context: typer.Context,
    runs: ManyRuns,
    probes: Annotated[
        list[str] | None,
        typer.Option(
            "--probe",
            metavar="NAME",
            help="The probe to apply: typo, case, filler, distractor, rename, no-question, or a plug-in's. Repeatable. "
            "[default: all]",
            rich_help_panel=_WHAT,
        ),
    ] = None,
    val: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA",
            help="The data to perturb. Repeatable. [default: the run's own]",
            autocompletion=complete_data,
            rich_help_panel=_WHAT,
        ),
    ] = None,
    limit: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="Use only N questions of each data set. [default: the run's own]", rich_help_panel=_WHAT
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="FIELD=VALUE", help="Set a field of `rqa run eval`. Repeatable.", rich_help_panel=_WHAT
        ),
    ] = None,
    figure: GridFigure = None,
    backend: Backend = None,
    detach: Detach = False,
    table_format: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Test how robust runs are to typos, distractors and other changes.

    Each probe changes the questions or the passages in one way. The scores on the changed examples are compared with
    those on the originals.
    """
    output = GridOutput.from_flags(figure, as_json, table_format, file)
    lab = open_lab(context)
    fields = _parse_eval_fields(val, limit, assignments or [])
    probe_runs = lab.probe(*runs, probes=split_commas(probes), backend=backend, **fields)
    if detach:
        report_runs(probe_runs, as_json, as_list=True, forecast=lab.forecast())
        say("The same command without --detach shows the table.")
        return

    follow_runs(lab, [run for run in probe_runs if run.active], from_start=True)
    exit_unless_done(lab.find(probe_runs))
    results = lab.probe_table(*probe_runs)
    output.send(results.model_table(), results.as_dict, results.grid)


def _parse_eval_fields(val: Sequence[str] | None, limit: str | None, assignments: Sequence[str]) -> dict[str, Any]:
    """The settings for the `eval` runs, from `--val`, `--limit` and `--set`. Raises if one has several values."""
    from rqa_console.workspace.field_parsing import parse_axes

    flags = [(name, value) for name, value in (("val", val), ("limit", limit)) if value]
    fields = {}
    for name, values in parse_axes(flags, assignments).items():
        if len(values) > 1:
            raise InputError(f"Give one value for {name}. For several data sets, repeat --val.")
        fields[name] = values[0]
    return fields
