"""The list of commands, as one Typer application."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from rqa_console.cli.commands import (
    browse,
    compare,
    control,
    data,
    doctor,
    generate,
    housekeeping,
    models,
    probe,
    queue,
    scoring,
    study,
    sync,
)
from rqa_console.cli.help import SectionedCommand
from rqa_console.cli.repeated_flags import CheckedGroup


class _RootGroup(CheckedGroup):
    """The command `rqa` itself. It lists its commands in the order of `_SECTIONS`, where Typer puts groups last."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [name for commands in _SECTIONS.values() for name in commands]


class _RecipeGroup(CheckedGroup):
    """The command `rqa run`. A recipe's command is built on demand, so that other commands never load the specs."""

    hint_for_repeats = "Give it once. To sweep a field, put commas between its values."

    def list_commands(self, ctx: Any) -> list[str]:
        """The subcommands of `rqa run`: one for each recipe, such as `finetune`."""
        from rqa_console.cli.commands.run import recipe_names

        return recipe_names()

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Build `rqa run RECIPE` when Typer asks for it, so that other commands never import the recipes."""
        from rqa_console.cli.commands.run import build_recipe_command

        return build_recipe_command(cmd_name)


def _command_group(summary: str, commands: Mapping[str, Callable[..., None]]) -> typer.Typer:
    """A command with subcommands, such as `rqa data`."""
    group = typer.Typer(cls=CheckedGroup, help=summary, no_args_is_help=True)
    for name, function in commands.items():
        group.command(name, cls=SectionedCommand)(function)
    return group


_RUN_GROUP = typer.Typer(cls=_RecipeGroup, help="Train or evaluate a model, once or as a sweep.", no_args_is_help=True)
_DATA_GROUP = _command_group(
    "Check, convert, split, label, generate or download data.",
    {
        "check": data.check,
        "convert": data.convert,
        "split": data.split,
        "label": models.label_data,
        "generate": generate.generate,
        "augment": data.augment,
        "fetch": data.fetch,
    },
)
_STUDY_GROUP = _command_group(
    "Plan, run and report a study, which is a set of related runs.",
    {"plan": study.plan, "run": study.run, "report": study.report, "cancel": study.cancel},
)
_QUEUE_GROUP = _command_group(
    "Show, pause, resume or reorder the queue.",
    {"show": queue.show_queue, "pause": queue.pause, "resume": queue.resume, "move": queue.move},
)
_SYNC_GROUP = _command_group(
    "Send settings, curves and scores to TensorBoard or MLflow.",
    {"tensorboard": sync.tensorboard, "mlflow": sync.mlflow},
)

# Every command, under its heading in `rqa --help`. The everyday ones come first, and the research ones last.
_SECTIONS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Get started": {"demo": study.demo, "doctor": doctor.doctor},
    "Prepare data and train": {"data": _DATA_GROUP, "run": _RUN_GROUP, "study": _STUDY_GROUP},
    "See results": {
        "ls": browse.ls,
        "show": browse.show_run,
        "compare": compare.compare,
        "diff": compare.diff,
        "plot": compare.plot,
    },
    "Use a model": {
        "ask": models.ask,
        "predict": models.predict,
        "calibrate": compare.calibrate,
        "export": models.export,
    },
    "Follow and control runs": {
        "watch": control.watch,
        "logs": browse.logs,
        "wait": control.wait,
        "cancel": control.cancel,
        "resume": control.resume,
        "queue": _QUEUE_GROUP,
    },
    "Manage the workspace": {
        "label": housekeeping.label,
        "rm": housekeeping.rm,
        "gc": housekeeping.gc,
        "import": housekeeping.import_runs,
        "sync": _SYNC_GROUP,
    },
    "Research": {"score": scoring.score, "probe": probe.probe},
}

# Plain help, because Typer's rich help would double the time that every command takes to start.
app = typer.Typer(
    cls=_RootGroup,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _section, _commands in _SECTIONS.items():
    for _name, _command in _commands.items():
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name, rich_help_panel=_section)
        else:
            app.command(_name, cls=SectionedCommand, rich_help_panel=_section)(_command)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    workspace: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            help="The folder that holds your runs and their results. [default: $RQA_WORKSPACE, else the current one]",
        ),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Train, compare and use models for extractive question answering.

    With no command, rqa opens its interactive console. `rqa COMMAND --help` explains a command.
    """
    if version:
        from importlib import metadata

        print(f"rqa {metadata.version('rqa')}")
        raise typer.Exit
    if context.invoked_subcommand is None:  # As in `rqa --`. `main` opens the console before any of this is imported.
        print(context.get_help())
