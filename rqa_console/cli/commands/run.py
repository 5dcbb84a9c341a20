"""The commands under `rqa run`, one for each recipe. Their flags and help are built from the recipe's spec class."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from engine.spec import (
    SPLITS,
    Spec,
    all_recipes,
    auto_rule_of,
    choices_of,
    fields_by_group,
    fields_in_order,
    flag_of,
    is_switch,
    spec_class,
)
from rqa_console.cli.common import AsJson, Backend, Detach, Notify, open_lab, say_chosen_settings
from rqa_console.cli.completion import choice_completer, complete_data, complete_run
from rqa_console.cli.follow import follow_and_report
from rqa_console.cli.help import SectionedCommand, write_sections
from rqa_console.workspace.field_parsing import default_as_typed, parse_axes

_EVERYDAY_RECIPES = ("finetune", "baseline", "eval", "prompt", "score")
_SWEEP_HINT = "Commas between a flag's values queue a run for each, as in --seed 1,2,3."

Parents = Annotated[
    list[str] | None,
    typer.Option(
        "--from",
        metavar="RUN",
        help="Start from this run's model. If that run has not finished, this one waits for it.",
        autocompletion=complete_run,
        rich_help_panel="Model and data",  # The first group of every recipe's fields.
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Set any field, including those that have no flag. Repeatable."),
]
RunName = Annotated[str | None, typer.Option("--name", metavar="NAME", help="What to call the run.")]


class _RecipeCommand(SectionedCommand):
    """A recipe's command, whose help ends with the fields that have no flag."""

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """End the help of `rqa run RECIPE` with the recipe's fields that have no flag. `self.name` is the recipe."""
        spec_type = spec_class(str(self.name))
        fields = [field for field in fields_in_order(spec_type) if not flag_of(spec_type, field)]
        rows = [(field, _field_help(spec_type, field)) for field in fields]
        write_sections(formatter, {"More fields, for --set FIELD=VALUE": rows})


def recipe_names() -> list[str]:
    """The names of all recipes, including those of plug-ins, with the everyday ones first."""
    return list(dict.fromkeys([*_EVERYDAY_RECIPES, *all_recipes()]))


def build_recipe_command(recipe: str) -> Any:
    """Build the command `rqa run RECIPE`. Raises if there is no such recipe."""
    spec_type = spec_class(recipe)

    def queue_and_follow(
        context: typer.Context,
        *,
        parents: Parents = None,
        name: RunName = None,
        assignments: Assignments = None,
        detach: Detach = False,
        backend: Backend = None,
        notify: Notify = None,
        as_json: AsJson = False,
        **field_flags: Any,
    ) -> None:
        given_flags = [
            (field, "true" if value is True else value) for field, value in field_flags.items() if value is not None
        ]
        axes = parse_axes(given_flags, assignments or [])
        lab = open_lab(context)
        runs = lab.sweep(recipe, axes, parents=parents or (), name=name, backend=backend, notify=notify)
        say_chosen_settings((run.name, run.spec, run.resolved) for run in runs)
        is_sweep = any(len(values) > 1 for values in axes.values())
        follow_and_report(lab, runs, as_json, as_list=is_sweep, detach=detach, from_start=True)

    _declare_field_flags(queue_and_follow, spec_type)
    description = inspect.cleandoc(spec_type.__doc__ or "A recipe from a plug-in.")
    if "seed" not in spec_type.unused_fields:
        description += f"\n\n{_SWEEP_HINT}"
    section = "Everyday recipes" if recipe in _EVERYDAY_RECIPES else "More recipes"
    app = typer.Typer(rich_markup_mode=None, add_completion=False)
    register = app.command(recipe, cls=_RecipeCommand, help=description, rich_help_panel=section)
    register(queue_and_follow)
    return typer.main.get_command(app)


def _declare_field_flags(function: Callable[..., None], spec_type: type[Spec]) -> None:
    """Replace the `**kwargs` in a function's signature, from which Typer reads flags, by a parameter for each field."""
    parameters = list(inspect.signature(function).parameters.values())[:-1]
    if not spec_type.keeps_weights:  # Such a recipe cannot start from a run's weights either.
        parameters = [parameter for parameter in parameters if parameter.name != "parents"]
    for section, fields in fields_by_group(spec_type).items():
        for field in fields:
            is_unused = field == "model" and spec_type.joins_parents  # Such a recipe takes its models from --from.
            if flag_of(spec_type, field) and not is_unused:
                parameters.append(_field_parameter(spec_type, field, section))
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {}  # Typer would prefer these to the signature's.


def _field_parameter(spec_type: type[Spec], field: str, section: str) -> inspect.Parameter:
    """The parameter that makes Typer offer a field as a flag, under the heading `section` of the help.

    Its value stays text, since commas in it may start a sweep.
    """
    name = f"--{field.replace('_', '-')}"
    if is_switch(spec_type, field):
        switch = typer.Option(name, help=spec_type.model_fields[field].description, rich_help_panel=section)
        switch_type = Annotated[bool | None, switch]
        return inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=switch_type)

    flag = flag_of(spec_type, field)
    choices = choices_of(spec_type, field)
    metavar = "|".join(choices) or "VALUE"
    if flag and flag.metavar:
        metavar = flag.metavar

    names_data = field in SPLITS
    option = typer.Option(
        name,
        metavar=metavar,
        help=_field_help(spec_type, field),
        autocompletion=complete_data if names_data else choice_completer(choices),
        rich_help_panel=section,
    )
    value_type = list[str] if names_data else str
    annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _field_help(spec_type: type[Spec], field: str) -> str:
    """A field's description, followed by its default."""
    text = spec_type.model_fields[field].description or ""
    if field in SPLITS:
        text += " Repeatable."
    default = _describe_default(spec_type, field)
    if default:
        text += f" [default: {default}]"
    return text


def _describe_default(spec_type: type[Spec], field: str) -> str:
    """A field's default value, or the rule by which rqa chooses it."""
    automatic = auto_rule_of(spec_type, field)
    default = automatic.rule if automatic else default_as_typed(spec_type, field).replace("\n", "\\n")
    has_training_data = "train" in spec_type.model_fields
    if field == "holdout" and not has_training_data:  # By default it is a part of the training data.
        return ""
    scores_a_model = spec_type.is_scored and "model" not in spec_type.unused_fields
    if field == "val" and scores_a_model:
        # val's declared default is the MRQA benchmark's, which does not apply if the user gives their own data.
        on_own_data = "a held-out part of your --train" if has_training_data else "the parent's"
        return f"{on_own_data}; on the benchmark, {default}"
    return default
