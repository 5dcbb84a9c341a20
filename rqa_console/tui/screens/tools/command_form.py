"""The form for a command such as `rqa predict`. Its fields, defaults and help are those of the command's flags."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Button

from rqa_console.lab.command_process import CommandProcess
from rqa_console.lab.commands import Command, Parameter, is_taken, unused_name
from rqa_console.lab.data_listing import describe_data_choices
from rqa_console.lab.drafts import join_list
from rqa_console.reports.render.text import one_line
from rqa_console.studies.presets import MODELS
from rqa_console.tui.counterparts import TOOLS
from rqa_console.tui.edit_descriptions import describe_edit
from rqa_console.tui.form_layout import FormRow
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import CommandDialog, Confirm, Picker
from rqa_console.tui.screens.tools.task import TaskScreen, announce_end
from rqa_console.tui.widgets.cells import describe_run_choice, error_text
from rqa_console.tui.widgets.form import FieldInfo, Form
from rqa_console.tui.widgets.live_text import LiveText

_DATA_METAVARS = ("DATA", "PREDICTIONS")
_OUTPUT_FIELDS = ("output", "folder")
_MAIN_SECTION = "Settings"
_OUTPUT_MARGIN = 4


def open_command_form(screen: LabScreen, name: str, texts: Mapping[str, str]) -> None:
    """Open the form for a command above `screen`, filled with `texts`. A command with no flags starts at once."""
    app = screen.app

    def prepare() -> tuple[Command, dict[str, str]]:
        # A suggested output must not replace the one that an earlier task wrote, or is about to write.
        reserved = app.paths_being_written
        outputs = {field: unused_name(texts[field], reserved=reserved) for field in _OUTPUT_FIELDS if field in texts}
        return app.describe_command(name), {**texts, **outputs}

    def open_form(prepared: tuple[Command, dict[str, str]]) -> None:
        command, filled_texts = prepared
        if not screen.is_active:  # The user has left meanwhile.
            return
        if command.parameters:
            app.push_screen(CommandFormScreen(command, filled_texts))
        else:
            _start_task(screen, command, {})

    screen.background.read("command", prepare, open_form)


def _start_task(screen: LabScreen, command: Command, texts: Mapping[str, str]) -> None:
    """Start the command, and show its task above `screen`. Going back then returns to the form, to correct it."""
    app = screen.app
    width = max(1, app.size.width - _OUTPUT_MARGIN)

    def start() -> CommandProcess:
        task = CommandProcess(app.lab.workspace, TOOLS[command.name], command, texts, width, partial(announce_end, app))
        app.tasks.append(task)
        return task

    def show_task(task: CommandProcess) -> None:
        if screen.is_active:
            app.push_screen(TaskScreen(task))

    app.run_change(start, show_task)


class CommandFormScreen(LabScreen):
    """A box for each of a command's flags, with its help and the equivalent command line."""

    ABOUT = "Each box is one of the command's flags. An empty box keeps the default that it shows."
    AUTO_FOCUS = "Form TextBox"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("Launch", "Start the command"),
        bind("Command", "Copy the equivalent command"),
        BACK,
    ]

    def __init__(self, command: Command, texts: Mapping[str, str]) -> None:
        super().__init__(TOOLS[command.name])
        self._command = command
        self._parameters = {parameter.name: parameter for parameter in command.parameters}
        self._initial_texts = texts
        self._shows_errors = False  # Not before the first try, since every required box starts empty.
        self.form = Form(self._describe_field, self._offer_choices)
        self._help = LiveText(id="help")
        self._status = LiveText(id="verdict")
        self._command_line = LiveText(id="command")
        self.add_class("form-screen")

    def compose_body(self) -> ComposeResult:
        about = LiveText(id="summary")
        about.show(Text(self._command.help))
        button = Button("Launch", "primary", action="screen.launch", compact=True)
        button.can_focus = False
        yield about
        yield Vertical(self.form, Vertical(Vertical(self._help, id="help-panel"), id="aside"), id="body")
        yield Horizontal(button, self._status, id="launch")
        yield self._command_line

    def on_mount(self) -> None:
        """Fill the form. The cursor starts on the first box that must still be filled in."""
        rows = _form_rows(self._command)
        missing = list(self._command.errors(self._initial_texts))
        first_field = next(row.field for row in rows if row.field)
        self.form.fill(self._initial_texts)
        self.form.show(rows, select=missing[0] if missing else first_field)

    def _describe_field(self, field: str) -> FieldInfo:
        parameter = self._parameters[field]
        help_text = parameter.help
        if parameter.is_list:
            help_text += " Put commas between several."
        has_picker = bool(parameter.choices) or _names_a_run_data_or_model(parameter)
        if has_picker:
            help_text += " Press Enter to list the choices."
        return FieldInfo("required" if parameter.is_required else parameter.default, help_text, has_picker)

    @on(Form.TextEdited)
    @on(Form.RowSelected)
    def _update(self) -> None:
        """Show the command line, the errors and the current field's help."""
        texts = self.form.texts
        self._command_line.show(Text(one_line(self._command.shell_line(texts))))
        self.form.errors = self._command.errors(texts) if self._shows_errors else {}
        self.form.listing.refresh()
        first_error = next(iter(self.form.errors.values()), None)
        self._status.show(error_text(first_error) if first_error else Text("Press ctrl+r to start.", "dim"))
        row = self.form.listing.current
        if row and row.field:
            self._help.show(Text.assemble((row.field, "bold"), "  ", self._describe_field(row.field).help))
        else:
            self._help.show(Text())

    def _offer_choices(self, row: FormRow) -> bool:
        """Open a list of the values that a row's field can take. Returns False if it has no such list."""
        if not row.field or not self._describe_field(row.field).has_picker:
            return False
        parameter = self._parameters[row.field]

        def fill_field(chosen: list[str]) -> None:
            text = join_list(chosen) if parameter.is_list else chosen[0]
            self.form.fill(self.form.texts | {parameter.name: text})

        def offer(choices: Mapping[str, str]) -> None:
            if self.is_active:
                current = self.form.texts.get(parameter.name)
                Picker(parameter.name, choices, parameter.is_list, select=current).ask(self.app, fill_field)

        if parameter.choices:
            offer({choice: describe_edit(choice) for choice in parameter.choices})
        elif parameter.metavar == "RUN":
            offer({str(run.id): describe_run_choice(run) for run in self.runs_newest_first()})
        elif parameter.metavar in _DATA_METAVARS:
            self.background.read("data", partial(describe_data_choices, self.lab.workspace), offer)
        else:
            offer(MODELS)
        return True

    def action_command(self) -> None:
        self.app.push_screen(CommandDialog(self._command.shell_line(self.form.texts)))

    def action_launch(self) -> None:
        """Start the command, after asking if it would replace a file."""
        texts = self.form.texts
        start = partial(_start_task, self, self._command, texts)
        reserved = self.app.paths_being_written

        def find_replaced_files() -> list[str]:
            paths = self._command.output_paths(texts)
            return [str(path) for path in paths if is_taken(path, reserved)]

        def confirm_or_start(replaced_files: list[str]) -> None:
            if replaced_files:
                confirm = Confirm("Replace this file?", "\n".join(replaced_files), "Replace", "Keep")
                confirm.ask(self.app, lambda _: start())
            else:
                start()

        self._shows_errors = True
        self._update()
        if not self.form.errors:
            self.background.read("outputs", find_replaced_files, confirm_or_start)


def _names_a_run_data_or_model(parameter: Parameter) -> bool:
    return parameter.metavar in ("RUN", *_DATA_METAVARS) or parameter.flag == "--model"


def _form_rows(command: Command) -> list[FormRow]:
    """A heading for each section of the command's help, and under it a row for each flag."""
    fields_by_section: dict[str, list[str]] = {}
    for parameter in command.parameters:
        fields_by_section.setdefault(parameter.section or _MAIN_SECTION, []).append(parameter.name)
    rows = []
    for section, fields in fields_by_section.items():
        # The help may explain a heading in brackets, for which the form has no room.
        heading = section.partition(" (")[0]
        rows += [FormRow(heading), *(FormRow(heading, field) for field in fields)]
    return rows
