"""The form for a run or a sweep. Its fields, defaults and help come from the spec."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button, Input

from engine.spec import SPLITS, all_recipes, choices_of, fields_in_order
from rqa_console.lab.drafts import BACKEND, FROM, NAME, NO_DATA, Draft, Review, join_list
from rqa_console.reports import augmentation
from rqa_console.reports.render.text import counted, one_line, printable
from rqa_console.reports.typed import default_as_typed
from rqa_console.studies.presets import MODELS, PRESETS
from rqa_console.tui.screens.base import BACK, LabScreen
from rqa_console.tui.screens.dialogs import Command, Picker
from rqa_console.tui.widgets import cells
from rqa_console.tui.widgets.field_row import FieldRow
from rqa_console.tui.widgets.lines import Line
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab.data import Preview

RECIPE = "recipe"
_SECONDS_BETWEEN_KEYS = 0.1
_LAUNCH_FIELDS = (RECIPE, NAME, FROM)


class ComposeScreen(LabScreen):
    ABOUT = (
        "An empty box keeps the default that it shows. Commas between values make a sweep; between data sets they "
        f"add up, and “{NO_DATA}” means no data. What you type is kept if you leave and come back."
    )
    AUTO_FOCUS = f"#field-{RECIPE} Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+r", "launch", "Launch", tooltip="Check the data and the model, and queue the runs"),
        Binding("enter", "pick", "Choose", priority=True, tooltip="Choose from a list (▾), or go to the next field"),
        Binding("ctrl+t", "presets", "Presets", tooltip="Fill the form with settings from the paper"),
        Binding("ctrl+y", "command", "Command", tooltip="Copy the equivalent command"),
        Binding("ctrl+n", "reset", "Reset", show=False, tooltip="Empty the form"),
        Binding("down", "app.focus_next", show=False, priority=True),
        Binding("up", "app.focus_previous", show=False, priority=True),
        BACK,
    ]

    def __init__(self, draft: Draft | None) -> None:
        super().__init__("New run")
        self.draft = draft or Draft("finetune")
        self._recipes = {name: recipe.spec for name, recipe in all_recipes().items()}
        names = dict.fromkeys(name for kind in self._recipes.values() for name in fields_in_order(kind))
        self._rows = {name: FieldRow(name) for name in (*_LAUNCH_FIELDS, *names, BACKEND)}
        self._form = VerticalScroll(*self._rows.values(), id="form", can_focus=False)
        self._preview, self._verdict, self._command = Line(id="edits"), Line(id="verdict"), Line(id="command")
        self._launch = Button("Launch", "primary", action="screen.launch", compact=True)
        self._launch.can_focus = self._launching = False

    def compose_body(self) -> ComposeResult:
        yield Vertical(self._form, VerticalScroll(self._preview, id="preview", can_focus=False), id="body")
        yield Horizontal(self._launch, self._verdict, id="launch")
        yield self._command

    def on_mount(self) -> None:
        self.query_one("#preview").border_title = Text(f"Preview: {augmentation.LEGEND}")
        self._fill(self.draft)

    def _fill(self, draft: Draft) -> None:
        with self.prevent(Input.Changed):
            for name, row in self._rows.items():
                row.box.set_text(draft.recipe if name == RECIPE else draft.texts.get(name, ""))
        self.draft = draft
        self._describe_fields(draft.recipe)
        self._read_form()

    def _describe_fields(self, recipe: str) -> None:
        kind = self._recipes[recipe]
        for place, name in enumerate(fields_in_order(kind), len(_LAUNCH_FIELDS)):
            has_picker = bool(choices_of(kind, name)) or name in ("model", *SPLITS)
            self._rows[name].describe(
                default_as_typed(kind, name), kind.model_fields[name].description or "", has_picker
            )
            self._form.move_child(self._rows[name], after=place - 1)
        self._rows[RECIPE].describe(recipe, kind.__doc__ or "", has_picker=True)
        self._rows[NAME].describe(recipe, "What to call the run.", has_picker=False)
        self._rows[FROM].describe("", "A run to start from, finished or not.", has_picker=True)
        self._rows[BACKEND].describe("", "Where it runs. Empty: as rqa.toml says, else local.", has_picker=True)

    @on(Input.Changed)
    def _read_form(self) -> None:
        typed = self._rows[RECIPE].box.text.strip()
        recipe = typed if typed in self._recipes else self.draft.recipe
        if recipe != self.draft.recipe:
            self._describe_fields(recipe)
        self._rows[RECIPE].show_error(
            "" if typed in (*self._recipes, "") else f"Choose one of: {', '.join(self._recipes)}."
        )
        order = [NAME, FROM, *fields_in_order(self._recipes[recipe]), BACKEND]
        self.draft = self.app.last_draft = draft = Draft(recipe, {name: self._rows[name].box.text for name in order})
        for name, row in self._rows.items():
            row.display = name == RECIPE or draft.applies(name)
        self._command.show(Text(one_line(draft.command)))
        self.background.read("review", partial(self.lab.review, draft), self._show_review, pause=_SECONDS_BETWEEN_KEYS)
        previewing = draft.applies("alpha")
        self.set_class(previewing, "-previewing")
        if previewing:
            work = partial(self.lab.preview_draft, draft)
            self.background.read("preview", work, self._show_preview, self._refuse_preview, pause=_SECONDS_BETWEEN_KEYS)

    def _show_review(self, review: Review) -> None:
        for name, row in self._rows.items():
            if name != RECIPE:
                row.show_error(review.errors.get(name, ""))
        wrong = [name for name, row in self._rows.items() if row.error]
        self._launch.label = f"Launch {counted(review.runs, 'run')}" if review.runs and not wrong else "Launch"
        problem = review.errors.get("") or (f"See {', '.join(wrong)}." if wrong else "")
        self._verdict.show(Text(f"✗ {printable(problem)}", "red") if problem else Text())

    def _refuse_preview(self, why: str) -> None:
        self._preview.show(Text(printable(why), "dim"))

    def _show_preview(self, previews: "list[Preview]") -> None:
        parts = []
        for example, copies in previews:
            parts += [Text(one_line(example.question), "bold"), augmentation.preview([*copies.values()][-1]), Text()]
        self._preview.show(Text("\n").join(parts[:-1]) or Text("No question there has a located answer.", "dim"))

    @on(FieldRow.PickerWanted)
    def _pick_by_mouse(self, message: FieldRow.PickerWanted) -> None:
        self._pick(message.row)

    def action_pick(self) -> None:
        row = self.focused and self.focused.parent
        if isinstance(row, FieldRow) and row.has_picker:
            self._pick(row)
        else:
            self.focus_next()

    def _pick(self, row: FieldRow) -> None:
        def offer(remarks: Mapping[str, str], several: bool = True) -> None:
            picker = Picker(row.field, remarks, several, at=row.box.text or row.box.placeholder)
            picker.ask(self.app, lambda chosen: row.box.set_text(join_list(chosen)))

        if row.field == RECIPE:
            offer({name: kind.__doc__ or "" for name, kind in self._recipes.items()}, several=False)
        elif row.field == BACKEND:
            offer({"local": "This machine", "slurm": "A job on the cluster"}, several=False)
        elif row.field == FROM:
            able = (run for _, run in sorted(self.runs.items(), reverse=True) if run.active or run.status == "done")
            offer(
                {str(r.id): f"{r.name} · {r.recipe} · {r.status} {cells.score(r.f1)}" for r in able},
                several=self._recipes[self.draft.recipe].joins_parents,
            )
        elif row.field in SPLITS:
            none = {} if row.field == "train" else {NO_DATA: "no data"}
            self.background.read("data", self.lab.data_choices, lambda found: offer(dict.fromkeys(found, "") | none))
        else:
            offer(
                MODELS
                if row.field == "model"
                else dict.fromkeys(choices_of(self._recipes[self.draft.recipe], row.field), "")
            )

    def action_presets(self) -> None:
        def apply(chosen: list[str]) -> None:
            recipe, texts = PRESETS[chosen[0]]
            start = ("model", BACKEND) if default_as_typed(self._recipes[recipe], "model") else (FROM, "model", BACKEND)
            self._fill(Draft(recipe, {name: self.draft.text(name) for name in start} | texts))

        Picker("The paper's settings", dict.fromkeys(PRESETS, "")).ask(self.app, apply)

    def action_reset(self) -> None:
        self._fill(Draft(self.draft.recipe))

    def action_command(self) -> None:
        self.app.push_screen(Command(self.draft.command))

    def action_launch(self) -> None:
        def queued(runs: list[Run]) -> None:
            app.say(f"Queued {runs[0].title}." if len(runs) == 1 else f"Queued {len(runs):,} runs.")
            if self.is_active:
                app.show_in_runs(runs[0].id)

        def refused(why: str) -> None:
            self._launching = False
            if self.is_active:
                self._verdict.show(Text(f"✗ {printable(why)}", "red"))
            else:
                app.say(f"Nothing was queued. {why}", "error")

        if not self._launching and not self._rows[RECIPE].error:
            app, self._launching = self.app, True
            self._verdict.show(Text("Checking the data and the model…", "dim"))
            app.change(partial(self.lab.launch, self.draft), queued, refused)
