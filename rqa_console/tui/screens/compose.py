"""The form for a run or a sweep. Its fields, defaults and help come from the spec."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button

from engine.spec import SPLITS, all_recipes, auto_of, choices_of
from rqa_console.lab.drafts import BACKEND, FROM, NAME, NO_DATA, Draft, Review, join_list
from rqa_console.reports import augmentation
from rqa_console.reports.render.text import counted, one_line, printable
from rqa_console.studies.presets import MODELS, PRESETS
from rqa_console.tui.form_layout import RECIPE, FormRow, fields_of, rows_of
from rqa_console.tui.keys import BACK, key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Command, Picker
from rqa_console.tui.widgets import cells
from rqa_console.tui.widgets.form import FieldInfo, Form
from rqa_console.tui.widgets.lines import Line
from rqa_console.workspace.field_parsing import default_as_typed
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab.data import Preview

_SECONDS_BETWEEN_KEYS, _SECONDS_BEFORE_READING_DATA = 0.1, 0.4


class ComposeScreen(LabScreen):
    ABOUT = (
        "An empty box keeps the default that it shows. Commas between values make a sweep; between data sets they "
        f"add up, and “{NO_DATA}” means no data. What you type is kept if you leave and come back."
    )
    AUTO_FOCUS = "Form TextBox"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("Launch", "Check the data and the model, and queue the runs"),
        key("Find field", "Go to any field, by its name or its help"),
        key("Presets", "Fill the form with settings from the paper"),
        key("Command", "Copy the equivalent command"),
        key("Reset", "Empty the form", show=False),
        BACK,
    ]

    def __init__(self, draft: Draft | None) -> None:
        super().__init__("New run")
        self.draft = draft or Draft("finetune")
        self._recipes = {name: recipe.spec for name, recipe in all_recipes().items()}
        self._opened, self._shown = set[str](), set[str]()
        self._reviewed: Draft | None = None
        self._errors: Mapping[str, str] = {}
        self.form = Form(self._describe, self._act)
        self._help, self._preview = Line(id="help"), Line(id="edits")
        self._verdict, self._command = Line(id="verdict"), Line(id="command")
        self._launch = Button("Launch", "primary", action="screen.launch", compact=True)
        self._launch.can_focus = self._launching = False

    def compose_body(self) -> ComposeResult:
        preview = VerticalScroll(self._preview, id="preview", can_focus=False)
        preview.border_title = Text(f"Preview: {augmentation.LEGEND}")
        yield Vertical(self.form, Vertical(Vertical(self._help, id="helping"), preview, id="aside"), id="body")
        yield Horizontal(self._launch, self._verdict, id="launch")
        yield self._command

    def on_mount(self) -> None:
        self._fill(self.draft)
        self._lay_out(at="model" if self.draft.lacks_a_start and self.draft.text("train") else RECIPE)
        self._read_form()

    def _describe(self, field: str) -> FieldInfo:
        recipe, kind = self.draft.recipe, self._recipes[self.draft.recipe]
        if field in kind.model_fields and field != RECIPE:
            has_picker = bool(choices_of(kind, field)) or field in ("model", *SPLITS)
            about = kind.model_fields[field].description or ""
            automatic = auto_of(kind, field)
            if automatic:
                about += f" auto: {automatic.rule}."
            return FieldInfo(self.draft.placeholder(field), about, has_picker)
        return {
            RECIPE: FieldInfo(recipe, kind.__doc__ or "", True),
            NAME: FieldInfo(recipe, "What to call the run.", False),
            FROM: FieldInfo("", "A run to start from, finished or not. Leave it empty to start from a model.", True),
            BACKEND: FieldInfo("", "Where it runs. Empty: as rqa.toml says, else local.", True),
        }.get(field, FieldInfo("", "", False))

    def _fill(self, draft: Draft) -> None:
        self.draft = draft
        self.form.fill({**draft.texts, RECIPE: draft.recipe})

    def _lay_out(self, at: str | None = None) -> None:
        self._shown |= {name for name, text in self.form.texts.items() if text}  # Emptying a box must not hide it.
        self.form.show(rows_of(self.draft, self._opened, self._shown), at)

    @on(Form.Changed)
    def _read_form(self) -> None:
        texts = self.form.texts
        typed = texts.pop(RECIPE, "").strip()
        recipe = typed if typed in self._recipes else self.draft.recipe
        order = fields_of(Draft(recipe, texts))
        texts = {name: texts[name] for name in dict.fromkeys([*order, *texts]) if texts.get(name)}
        self.draft = self.app.last_draft = draft = Draft(recipe, texts)
        self._lay_out()
        self._show_errors()
        if draft == self._reviewed:
            return
        self._reviewed = draft
        self._command.show(Text(one_line(draft.command)))
        work = partial(self.lab.review, draft)
        self.background.read("review", work, partial(self._show_review, draft), pause=_SECONDS_BETWEEN_KEYS)
        previewing = draft.applies("alpha")
        self.set_class(previewing, "-previewing")
        if previewing:
            preview = partial(self.lab.preview_draft, draft)
            self.background.read("preview", preview, self._show_preview, self._refuse_preview, _SECONDS_BETWEEN_KEYS)

    def _show_errors(self) -> None:
        is_known = self.form.texts.get(RECIPE, "").strip() in (*self._recipes, "")
        self.form.errors = {
            **self._errors,
            **({} if is_known else {RECIPE: f"Choose one of: {', '.join(self._recipes)}."}),
        }
        self.form.listing.refresh()
        self._show_help()

    @on(Form.Moved)
    def _show_help(self) -> None:
        if not (row := self.form.listing.current):
            return
        info, error = self._describe(row.field), row.field and self.form.errors.get(row.field)
        about = f"Enter shows: {', '.join(row.more)}." if row.more else "Enter folds the rarer fields." * row.is_open
        about = info.help + " Enter lists the choices." * info.has_picker if row.field else about
        about += " To compare values, put commas between them." * (
            row.field not in ("", RECIPE, NAME, FROM, BACKEND, *SPLITS)
        )
        said = (f"✗ {printable(error)}", "red") if error else (one_line(about), "")
        self._help.show(Text.assemble((row.key, "bold"), "  ", said))

    def _show_review(self, draft: Draft, review: Review) -> None:
        def show_cost(words: str, style: str = "") -> None:
            if draft == self.draft and not self._launching:
                self._verdict.show(Text(printable(words), style))

        self._errors = review.errors
        self._shown |= review.errors.keys()
        self._lay_out()
        self._show_errors()
        wrong = [name for name in self.form.errors if name]
        self._launch.label = f"Launch {counted(review.runs, 'run')}" if review.runs and not wrong else "Launch"
        problem = review.errors.get("") or (f"See {', '.join(wrong)}." if wrong else "")
        self._verdict.show(Text(f"✗ {printable(problem)}", "red") if problem else Text(" "))
        if not problem:
            work = partial(self.lab.cost_of_draft, draft)
            self.background.read(
                "cost", work, show_cost, lambda why: show_cost(f"✗ {why}", "red"), _SECONDS_BEFORE_READING_DATA
            )

    def _refuse_preview(self, why: str) -> None:
        self._preview.show(Text(printable(why), "dim"))

    def _show_preview(self, previews: "list[Preview]") -> None:
        parts = []
        for example, copies in previews:
            parts += [Text(one_line(example.question), "bold"), augmentation.preview([*copies.values()][-1]), Text()]
        self._preview.show(Text("\n").join(parts[:-1]) or Text("No question there has a located answer.", "dim"))

    def _act(self, row: FormRow) -> bool:
        if not row.field:
            self._opened ^= {row.group}
            self._lay_out()
        elif self._describe(row.field).has_picker:
            self._pick(row)
        return not row.field or self._describe(row.field).has_picker

    def _pick(self, row: FormRow) -> None:
        def take(chosen: list[str]) -> None:
            self.form.fill(self.form.texts | {row.field: join_list(chosen)})
            self._read_form()

        def offer(remarks: Mapping[str, str], several: bool = True) -> None:
            if self.is_active:
                at = self.form.texts.get(row.field) or self._describe(row.field).default
                Picker(row.field, remarks, several, at=at).ask(self.app, take)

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
            kind = self._recipes[self.draft.recipe]
            without = ["none"] * (kind.model_fields[row.field].default is None)  # To sweep with and without.
            offer(MODELS if row.field == "model" else dict.fromkeys([*without, *choices_of(kind, row.field)], ""))

    def action_find_field(self) -> None:
        def go_to(chosen: list[str]) -> None:
            self._shown.add(chosen[0])
            self._lay_out(at=chosen[0])

        self._read_form()
        Picker("Fields", {name: self._describe(name).help for name in fields_of(self.draft)}).ask(self.app, go_to)

    def action_presets(self) -> None:
        def apply(chosen: list[str]) -> None:
            recipe, texts = PRESETS[chosen[0]]
            start = ("model", BACKEND) if default_as_typed(self._recipes[recipe], "model") else (FROM, "model", BACKEND)
            self._fill(Draft(recipe, {name: self.draft.text(name) for name in start} | texts))
            self._read_form()

        Picker("The paper's settings", dict.fromkeys(PRESETS, "")).ask(self.app, apply)

    def action_reset(self) -> None:
        self._shown.clear()
        self._fill(Draft(self.draft.recipe))
        self._read_form()

    def action_command(self) -> None:
        self._read_form()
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

        self._read_form()
        if not self._launching and RECIPE not in self.form.errors:
            app, self._launching = self.app, True
            self._verdict.show(Text("Checking the data and the model…", "dim"))
            app.change(partial(self.lab.launch, self.draft), queued, refused)
