"""The recipes: a line for each, which joins its spec class to the code that carries it out."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from engine.errors import InputError
from engine.plugins import ELSE_A_PLUGIN, Plugin, active_plugins, extended
from engine.spec import recipes as specs
from engine.spec.base import Spec
from engine.spec.combine import CombineSpec
from engine.spec.generate import GenerateSpec
from engine.spec.reader import ReaderSpec
from engine.spec.reptile import ReptileSpec
from engine.spec.score import ScoreSpec

# Flags of `rqa run`, and keys of a study's stage and tables.
_RESERVED = {"backend", "detach", "help", "json", "name", "set", "workspace", "case", "cases", "settings", "stage"}


@dataclass(frozen=True)
class Recipe:
    """A spec class and its code. Code may be given as `module:name`, so that torch loads only when a run starts."""

    spec: type[Spec]
    method: str | Callable[..., Any] | None = None
    """From the spec and a `Setup` to a `Method`. A recipe that does not train has none."""
    make_model: str | Callable[..., Any] | None = None
    """Writes the model to start from, for a recipe that does not just load one."""
    make_files: str | Callable[..., Any] | None = None
    """For a recipe that does not train: writes files that are kept beside its weights."""

    @property
    def name(self) -> str:
        return str(self.spec.model_fields["recipe"].default)


_BUILT_IN = [
    Recipe(specs.BaselineSpec, "engine.training.methods.supervised:Supervised"),
    Recipe(specs.FinetuneSpec, "engine.training.methods.supervised:Supervised"),
    Recipe(ReptileSpec, "engine.training.methods.reptile:Reptile"),
    Recipe(specs.MlmSpec, "engine.training.methods.mlm:MaskedLanguageModel"),
    Recipe(CombineSpec, make_model="engine.combining:combine"),
    Recipe(specs.EvalSpec),
    Recipe(ScoreSpec),
    Recipe(GenerateSpec, make_files="engine.generating.run:generate"),
]
_BY_NAME = {recipe.name: recipe for recipe in _BUILT_IN}
RECIPES = {recipe.name: recipe.spec for recipe in _BUILT_IN}
"""The spec classes of rqa's own recipes."""


def all_recipes() -> dict[str, Recipe]:
    """rqa's own, then the plug-ins'."""
    return extended("RECIPES", _BY_NAME)


def spec_class(recipe: object) -> type[Spec]:
    if not isinstance(recipe, str) or (recipe not in RECIPES and recipe not in all_recipes()):
        raise InputError(f"There is no recipe {recipe!r}. Choose one of: {', '.join(all_recipes())}. {ELSE_A_PLUGIN}")
    return RECIPES.get(recipe) or all_recipes()[recipe].spec


def imported(code: str | Callable[..., Any]) -> Any:
    return pkgutil.resolve_name(code) if isinstance(code, str) else code


def plugins_of(spec: Spec) -> list[Plugin]:
    """The plug-ins that give it its recipe, its loss, its metric or an augmentation."""
    chosen = [(table, name) for table, names in spec.chosen_by_name.items() for name in names]
    return [plugin for plugin in active_plugins() if any(name in plugin.tables[table] for table, name in chosen)]


def checked_recipes(listed: Any, plugin: str) -> dict[str, Recipe]:
    """A plug-in's RECIPES by name, if each can have flags and study keys."""
    if not isinstance(listed, list | tuple | dict) or not all(isinstance(recipe, Recipe) for recipe in listed):
        raise InputError(f"In the plug-in {plugin}, RECIPES must be a list, as in [Recipe(MySpec, my_method)].")
    for recipe in listed:
        if not (isinstance(recipe.spec, type) and issubclass(recipe.spec, ReaderSpec)):
            raise InputError(
                f"In the plug-in {plugin}, a Recipe's first argument must be a spec class, such as a FinetuneSpec."
            )
        if issubclass(recipe.spec, specs.TrainingSpec) != bool(recipe.method):
            raise InputError(f"In the plug-in {plugin}, {recipe.name} lacks a TrainingSpec or a method.")
        if recipe.name in RECIPES:
            raise InputError(
                f'In the plug-in {plugin}, {recipe.spec.__name__} needs `recipe: Literal["NAME"] = "NAME"`.'
            )
        for name, field in recipe.spec.model_fields.items():
            if name in _RESERVED or field.is_required() or field.default_factory:
                fault = "has a name that rqa uses" if name in _RESERVED else "needs a plain default"
                raise InputError(f"In the plug-in {plugin}, the field {name} of {recipe.spec.__name__} {fault}.")
    return {recipe.name: recipe for recipe in listed}
