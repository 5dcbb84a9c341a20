"""What a release's docs promise to programs: its flags, defaults, Python signatures and JSON keys.

Each function describes whichever rqa is imported. `make.py` stores a release's description in its archive, as
`interface.json`, and `tests/test_released.py` compares that with today's.
"""

import inspect
from importlib import import_module
from importlib.util import find_spec

import typer

from engine.augment import Augmenter, Edit, editable_words
from engine.augment.probes import Change
from engine.model.reader import Reader
from engine.spec import RECIPES, Reads, Recipe
from engine.systems.span_reader import Answerer
from rqa_console.lab import Lab
from rqa_console.reports.figure_files import save_figure

# Up to 0.2, the commands were declared in the entry point's module.
app = import_module("rqa_console.cli.app" if find_spec("rqa_console.cli.app") else "rqa_console.cli.main").app

# The classes' methods, and the functions, that docs/python.md and docs/plugins.md name.
DOCUMENTED_METHODS = {
    Lab: [
        "__init__",
        *("submit", "sweep", "wait", "cancel", "resume", "restart_queue", "forecast"),
        *("runs", "run", "curves", "answers", "log"),
        *("compare", "compare_by_dataset", "diff", "plot", "calibrate", "comparison_page"),
        *("generate", "save_generated", "probe", "probe_table"),
        *("plan_study", "run_study", "report_study", "wait_for_study", "cancel_study", "forecast_study", "study_page"),
        *("fetch", "check_data", "convert", "split", "augment"),
        *("answerer", "predict", "score", "export_model"),
        *("label", "remove", "import_runs", "doctor", "sync"),
    ],
    Answerer: ["ask"],
    Augmenter: ["__init__", "edit"],
    Reader: ["load", "get_ready", "read"],
}
DOCUMENTED_FUNCTIONS = [save_figure, editable_words, Edit, Change, Reads, Recipe]

# The commands whose JSON keys are compared. None of them changes the workspace's runs.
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
# The bundled study `paper`, scaled down to the toy model.
PAPER = "study run paper --model toy --set max_steps=2 --set max_length=64 --set overlap=8 --set batch_size=3"


def flags(command=None, name="rqa"):
    """The options and arguments of a command and of all its subcommands, by their names, such as `rqa study run`."""
    command = command or typer.main.get_command(app)
    spellings = []
    for parameter in command.params:
        for spelling in parameter.opts:
            is_option = spelling.startswith("-")
            spellings.append(spelling if is_option else parameter.metavar)
    by_command = {name: sorted(spellings)}

    if hasattr(command, "list_commands"):
        context = typer.Context(command)
        for subcommand in command.list_commands(context):
            by_command |= flags(command.get_command(context, subcommand), f"{name} {subcommand}")
    return by_command


def defaults():
    """The `repr` of each field's default, by recipe and field."""
    by_recipe = {}
    for recipe, spec_class in RECIPES.items():
        by_recipe[recipe] = {name: repr(field.default) for name, field in spec_class.model_fields.items()}
    return by_recipe


def signatures():
    """The parameters of each documented method and function, by its name, such as `Lab.submit`."""
    by_name = {function.__name__: _describe_parameters(function) for function in DOCUMENTED_FUNCTIONS}
    for owner, methods in DOCUMENTED_METHODS.items():
        instance = object.__new__(owner)  # Its bound methods have no parameter for `self`.
        for method in methods:
            by_name[f"{owner.__name__}.{method}"] = _describe_parameters(getattr(instance, method))
    return by_name


def _describe_parameters(function):
    """For each parameter's name: how it is passed, its position if it has one, and its default."""
    parameters = inspect.signature(function).parameters.values()
    described = {}
    for position, parameter in enumerate(parameters):
        has_position = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        described[parameter.name] = [parameter.kind.name, position if has_position else None, _default(parameter)]
    return described


def _default(parameter):
    if parameter.default is parameter.empty:
        return "required"
    if callable(parameter.default):
        return "a function"
    return repr(parameter.default)


def key_paths(value, prefix=""):
    """The set of all the keys in a JSON value, each with the keys that lead to it, as in `rows.f1`."""
    paths = set()
    if isinstance(value, dict):
        for key, inner in value.items():
            paths.add(f"{prefix}{key}")
            paths |= key_paths(inner, f"{prefix}{key}.")
    elif isinstance(value, list):
        for inner in value:
            paths |= key_paths(inner, prefix)
    return paths
