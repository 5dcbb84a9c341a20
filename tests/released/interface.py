"""What programs can rely on in whichever rqa is imported: its flags, defaults, Python signatures and JSON keys."""

import inspect

import typer

from engine.augment import Augmenter
from engine.spec import RECIPES
from engine.systems.span_reader import Answerer
from rqa_console.cli.main import app
from rqa_console.lab import Lab
from rqa_console.reports.figure_files import save_figure

# None of them changes the workspace's runs.
JSON_COMMANDS = [
    "ls",
    "show 1",
    "logs 1",
    "compare 1 2",
    "compare 1 2 --pivot recipe,seed",
    "diff 1 2",
    "plot 1 3",
    "wait 1",
    "watch 1",
    "label 1",
    "gc --dry-run",
    "study plan small.toml",
    "study report small.toml",
    "study run small.toml",
    "data check data.json",
    "data convert data.json -o converted.json",
    "data augment data.json --augment rd",
    "data augment data.json --augment rd -o augmented.json",
    "predict data.json --from 1 -o predicted.json",
    "score predicted.json data.json",
    "ask Who? --from 1 --text Ada",
    "export 1 exported",
]
PAPER = "study run paper --model toy --set max_steps=2 --set max_length=64 --set overlap=8 --set batch_size=3"


def flags(command=None, name="rqa"):
    """For each command, its arguments' metavars and its options."""
    command = command or typer.main.get_command(app)
    found = {name: sorted(opt if opt[0] == "-" else p.metavar for p in command.params for opt in p.opts)}
    context = typer.Context(command)
    for inner in command.list_commands(context) if hasattr(command, "list_commands") else ():
        found |= flags(command.get_command(context, inner), f"{name} {inner}")
    return found


def defaults():
    return {
        recipe: {name: repr(field.default) for name, field in kind.model_fields.items()}
        for recipe, kind in RECIPES.items()
    }


def neutral_values():
    """As `defaults`, with each field's neutral value where it has one."""
    from engine.spec.neutral import neutral_values

    found = defaults()
    for recipe, kind in RECIPES.items():
        found[recipe] |= {name: repr(value) for name, value in neutral_values(kind).items()}
    return found


def signatures():
    """For each function, how each parameter is passed and its default. Positional ones have their place."""

    def described(function, skip):
        parameters = list(inspect.signature(function).parameters.values())[skip:]
        return {
            p.name: [p.kind.name, place if p.kind == p.POSITIONAL_OR_KEYWORD else None, _default(p.default)]
            for place, p in enumerate(parameters)
        }

    methods = {
        f"{kind.__name__}.{name}": described(function, skip=1)
        for kind in (Lab, Augmenter, Answerer)
        for name, function in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_") or name == "__init__"
    }
    return methods | {"save_figure": described(save_figure, skip=0)}


def _default(value):
    return "required" if value is inspect.Parameter.empty else "a function" if callable(value) else repr(value)


def key_paths(value, path=""):
    """Every key of some JSON, as `rows.f1`."""
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in {f"{path}{key}", *key_paths(inner, f"{path}{key}.")}}
    return {found for inner in value for found in key_paths(inner, path)} if isinstance(value, list) else set()
