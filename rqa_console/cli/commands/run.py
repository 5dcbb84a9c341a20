"""One recipe's command. Its flags and their help come from the spec."""

import inspect
from typing import Annotated, Any

import typer

from engine.spec import SPLITS, Spec, auto_of, choices_of, fields_in_order, flag_of, spec_class
from rqa_console.cli.common import AsJson, Backend, Detach, Notify, open_lab, say_resolved
from rqa_console.cli.completion import data_names, one_of, run_names
from rqa_console.cli.follow import follow_and_report
from rqa_console.workspace.field_parsing import default_as_typed, parse_axes

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Set any field. Repeatable.")
]


def command_for(recipe: str) -> Any:
    kind = spec_class(recipe)

    def run(
        context: typer.Context,
        parents: Annotated[
            list[str] | None,
            typer.Option("--from", metavar="RUN", help="Start from a run, finished or not.", autocompletion=run_names),
        ] = None,
        assignments: Assignments = None,
        name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="What to call the run.")] = None,
        backend: Backend = None,
        notify: Notify = None,
        detach: Detach = False,
        as_json: AsJson = False,
        **flags: Any,
    ) -> None:
        axes = parse_axes([(field, value) for field, value in flags.items() if value is not None], assignments or [])
        lab = open_lab(context)
        runs = lab.sweep(recipe, axes, parents=parents or (), name=name, backend=backend, notify=notify)
        say_resolved((run.name, run.spec, run.resolved) for run in runs)
        as_list = any(len(values) > 1 for values in axes.values())
        follow_and_report(lab, runs, as_json, as_list=as_list, detach=detach, from_start=True)

    context, parents, *launch, _ = inspect.signature(run).parameters.values()
    flags = [_flag(kind, field) for field in fields_in_order(kind) if flag_of(kind, field)]
    flags = [flag for flag in flags if flag.name != "model" or not kind.joins_parents]
    run.__signature__ = inspect.Signature([context, parents, *flags, *launch])  # type: ignore[attr-defined]
    run.__annotations__ = {}
    app = typer.Typer(rich_markup_mode=None, add_completion=False)
    app.command(recipe, help=f"{kind.__doc__} Commas sweep: --seed 1,2,3", epilog=_other_fields(kind))(run)
    return typer.main.get_command(app)


def _flag(kind: type[Spec], field: str) -> inspect.Parameter:
    flag, choices = flag_of(kind, field), choices_of(kind, field)
    option = typer.Option(
        f"--{field.replace('_', '-')}",
        metavar=(flag and flag.metavar) or "|".join(choices) or "VALUE",
        help=_help(kind, field),
        autocompletion=data_names if field in SPLITS else one_of(choices),
    )
    value_type = list[str] if field in SPLITS else str
    return inspect.Parameter(
        field, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=Annotated[value_type | None, option]
    )


def _help(kind: type[Spec], field: str) -> str:
    info = kind.model_fields[field]
    automatic = auto_of(kind, field)
    default = automatic.rule if automatic else default_as_typed(kind, field)
    if field == "val":
        own = "a held-out part of your --train" if "train" in kind.model_fields else "the parent's"
        default = f"{own}; on the benchmark, {default}" if kind.is_scored else default
    repeatable = " Repeatable." if field in SPLITS else ""
    return f"{info.description or ''}{repeatable}{f' [default: {default}]' if default else ''}"


def _other_fields(kind: type[Spec]) -> str:
    others = [field for field in fields_in_order(kind) if not flag_of(kind, field)]
    width = max(map(len, others), default=0)
    lines = [f"  {field:{width}}  {_help(kind, field)}" for field in others]
    return "\n".join(["\b", "More fields, for --set:", *lines]) if others else ""
