"""What `ctrl+p` offers: the screen's keys, the tools, and the workspace's studies, data and runs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rqa_console.lab import Lab
from rqa_console.lab.form import data_choices
from rqa_console.lab.studying import known_studies
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.counterparts import TOOLS
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets.bars import active_keys


class _PaletteEntry(NamedTuple):
    description: str
    choose: Callable[[], object]


def open_palette(screen: LabScreen) -> None:
    """List the workspace's studies and data in the background, and then offer everything in one searchable list."""
    app = screen.app

    def offer(found: tuple[dict[str, str], list[str]]) -> None:
        entries = _action_entries(screen) | _place_entries(app, *found)
        choices = {title: entry.description for title, entry in entries.items()}
        if screen.is_active:
            picker = Picker("Find a run, a study, a data set or a command", choices)
            picker.ask(app, lambda chosen: entries[chosen[0]].choose())

    screen.background.read("palette", partial(_list_studies_and_data, app.lab), offer, lambda _: offer(({}, [])))


def _list_studies_and_data(lab: Lab) -> tuple[dict[str, str], list[str]]:
    return known_studies(lab), data_choices(lab)


def _action_entries(screen: LabScreen) -> dict[str, _PaletteEntry]:
    """An entry for each of the screen's keys, for each tool, and for the theme."""
    app = screen.app
    entries = {}
    for key_name, binding, owner in active_keys(screen):
        if binding.action != "palette":
            run_action = partial(app.call_later, app.run_action, binding.action, owner)
            entries[f"{binding.description} ({key_name})"] = _PaletteEntry(binding.tooltip, run_action)
    for command, title in TOOLS.items():
        entries[title] = _PaletteEntry(f"rqa {command}", partial(app.open_tool, command))
    entries["Theme"] = _PaletteEntry("Choose a light or a dark theme", partial(_ask_for_theme, app))
    return entries


def _place_entries(app: LabApp, study_sources: dict[str, str], data_paths: list[str]) -> dict[str, _PaletteEntry]:
    """An entry that opens each study, data set and run."""
    entries = {}
    for name, source in study_sources.items():
        entries[f"Study {name}"] = _PaletteEntry("", partial(app.open_in_tab, "studies", app.open_study, source))
    for path in data_paths:
        entries[f"Data {path}"] = _PaletteEntry("", partial(app.open_in_tab, "data", app.open_data, [path]))
    runs = app.snapshot.runs if app.snapshot else {}
    for run in reversed(list(runs.values())):
        open_run = partial(app.open_in_tab, "runs", app.open_run, run.id)
        entries[f"Run {run.id} {run.name}"] = _PaletteEntry(run.status, open_run)
    return entries


def _ask_for_theme(app: LabApp) -> None:
    def use_theme(chosen: list[str]) -> None:
        app.theme = chosen[0]
        app.remember(theme=chosen[0])

    themes = {name: "dark" if theme.dark else "light" for name, theme in app.available_themes.items()}
    Picker("Theme", themes, select=app.theme).ask(app, use_theme)
