"""The list of recipes. Each joins a spec class to the code that carries it out."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from engine.errors import InputError
from engine.plugins import PLUGIN_HINT, CheckableRecipe, Plugin, active_plugins, with_plugin_entries
from engine.spec.base import Spec
from engine.spec.combine import CombineSpec
from engine.spec.evaluate import EvalSpec
from engine.spec.generate import GenerateSpec
from engine.spec.mlm import MlmSpec
from engine.spec.prompt import PromptSpec
from engine.spec.reader import ReaderSpec
from engine.spec.reptile import ReptileSpec
from engine.spec.score import ScoreSpec
from engine.spec.supervised import BaselineSpec, FinetuneSpec
from engine.spec.training import TrainingSpec

# A field cannot have these names, which are flags of `rqa run` or keys of a study's stages and tables.
_RESERVED_FIELD_NAMES = {
    "backend",
    "detach",
    "help",
    "json",
    "name",
    "set",
    "workspace",
    "case",
    "cases",
    "settings",
    "stage",
}


@dataclass(frozen=True)
class Recipe(CheckableRecipe):
    """A spec class and its code. Code may be given as `module:name`, so that torch loads only when a run starts."""

    spec: type[Spec]
    method: str | Callable[..., Any] | None = None
    """Makes the training `Method` from the spec and a `Setup`. None for a recipe that does not train."""
    make_model: str | Callable[..., Any] | None = None
    """Writes the model to start from, for a recipe that builds its model instead of loading one."""
    make_files: str | Callable[..., Any] | None = None
    """Writes files that are kept beside the weights, for a recipe that does not train."""

    @property
    def name(self) -> str:
        return str(self.spec.model_fields["recipe"].default)

    def find_problem(self) -> str | None:
        """Say why a plug-in's recipe cannot be run or be given flags and study keys, or return None if it can."""
        if not (isinstance(self.spec, type) and issubclass(self.spec, ReaderSpec)):
            return "a Recipe's first argument must be a spec class, such as a subclass of FinetuneSpec"
        class_name = self.spec.__name__
        trains = issubclass(self.spec, TrainingSpec)
        if trains and not self.method:
            return f"the recipe {self.name} trains, so it needs a method, as in Recipe({class_name}, my_method)"
        if self.method and not trains:
            return f"the recipe {self.name} has a method, so {class_name} must inherit from TrainingSpec"
        if self.name in RECIPES:  # A built-in recipe has this name, which the class may have inherited.
            return f'{class_name} needs a name of its own: `recipe: Literal["NAME"] = "NAME"`'
        for name, field in self.spec.model_fields.items():
            if name in _RESERVED_FIELD_NAMES:
                return f"the field {name} of {class_name} has a name that rqa uses. Rename it"
            if field.is_required() or field.default_factory:
                return f"the field {name} of {class_name} needs a plain default"
        return None


_BUILT_IN = [
    Recipe(BaselineSpec, "engine.training.methods.supervised:Supervised"),
    Recipe(FinetuneSpec, "engine.training.methods.supervised:Supervised"),
    Recipe(ReptileSpec, "engine.training.methods.reptile:Reptile"),
    Recipe(MlmSpec, "engine.training.methods.mlm:MaskedLanguageModel"),
    Recipe(CombineSpec, make_model="engine.combining:combine"),
    Recipe(EvalSpec),
    Recipe(ScoreSpec),
    Recipe(PromptSpec),
    Recipe(GenerateSpec, make_files="engine.generating.run:generate"),
]
_BUILT_IN_BY_NAME = {recipe.name: recipe for recipe in _BUILT_IN}
RECIPES = {recipe.name: recipe.spec for recipe in _BUILT_IN}
"""The spec classes of the built-in recipes, by recipe name."""


def all_recipes() -> dict[str, Recipe]:
    """The built-in recipes and then the plug-ins' recipes, by name."""
    return with_plugin_entries("RECIPES", _BUILT_IN_BY_NAME)


def spec_class(recipe: object) -> type[Spec]:
    """Look up the spec class of a recipe by its name. Plug-ins are loaded only if it is not built in."""
    if isinstance(recipe, str) and recipe in RECIPES:
        return RECIPES[recipe]
    recipes = all_recipes()
    if not isinstance(recipe, str) or recipe not in recipes:
        raise InputError(f"There is no recipe {recipe!r}. Choose one of: {', '.join(recipes)}. {PLUGIN_HINT}")
    return recipes[recipe].spec


def resolve_code(code: str | Callable[..., Any]) -> Any:
    """Import the callable that a `module:name` string refers to. A callable is returned as it is."""
    return pkgutil.resolve_name(code) if isinstance(code, str) else code


def plugins_of(spec: Spec) -> list[Plugin]:
    """The plug-ins that supply the spec's recipe, loss, metric, probe or augmentations."""
    used_entries = [(table, name) for table, names in spec.plugin_entries_used.items() for name in names]
    return [plugin for plugin in active_plugins() if any(name in plugin.tables[table] for table, name in used_entries)]
