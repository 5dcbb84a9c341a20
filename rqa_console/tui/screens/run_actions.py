"""The keys that act on runs, wherever runs are shown."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from textual.binding import Binding, BindingType

from engine.errors import InputError
from rqa_console.reports.render.text import counted
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Confirm, Prompt, Question
from rqa_console.workspace.views import ListedRun, RunState

if TYPE_CHECKING:
    from rqa_console.lab.drafts import Draft

RUN_KEYS: list[BindingType] = [
    Binding("a", "answers", "Answers", tooltip="Read the run's answers. With two marked, where they disagree."),
    Binding("f", "finetune", "Fine-tune", tooltip="Compose a run that starts from this one"),
    Binding("y", "clone", "Clone", tooltip="Compose a run with this one's settings"),
    Binding("x", "cancel", "Cancel", tooltip="Stop, after writing a checkpoint"),
    Binding("r", "resume", "Resume", tooltip="Go on from the last checkpoint"),
    Binding("e", "label", "Label", tooltip="Edit the name, tags and note. Marked runs get tags."),
    Binding("d,delete", "delete", "Delete", tooltip="Delete scores, curves and weights, after asking"),
]
_MAX_NAMED = 8


def _named(runs: Sequence[RunState]) -> str:
    return runs[0].title if len(runs) == 1 else counted(len(runs), "run")


class RunActions(LabScreen):
    def current_run(self) -> ListedRun | None:
        raise NotImplementedError

    def chosen_runs(self) -> list[ListedRun]:
        return [run] if (run := self.current_run()) else []

    def action_answers(self) -> None:
        runs = self.chosen_runs()
        runs = runs if len(runs) == 2 else [run] if (run := self.current_run()) else []
        if unfinished := [run for run in runs if run.status != "done"]:
            self.app.warn(f"{unfinished[0].title} is {unfinished[0].status}. Answers are kept once a run is done.")
        elif runs:
            self.app.open_answers(*(run.id for run in runs))

    def action_finetune(self) -> None:
        from rqa_console.lab.drafts import FROM, Draft

        if run := self.current_run():
            self.app.open_form(Draft("finetune", {FROM: str(run.id)}))

    def action_clone(self) -> None:
        def draft(run: ListedRun) -> "Draft":
            from rqa_console.lab.drafts import Draft

            return Draft.like(self.lab.run(run))

        if run := self.current_run():
            self.background.read("clone", lambda: draft(run), self.app.open_form)

    def action_cancel(self) -> None:
        def cancel() -> None:
            self.lab.cancel(*runs)
            self.lab.cancel(*(run for run in runs if run.is_silent), force=True)

        if runs := self._able(lambda run: run.active, "cancel"):
            self.app.change(cancel, lambda _: self.app.say(f"{_named(runs)}: asked to stop."))

    def action_resume(self) -> None:
        if runs := self._able(lambda run: run.status not in ("running", "done"), "resume"):
            self.app.change(lambda: self.lab.resume(*runs), lambda _: self.app.say(f"{_named(runs)}: queued again."))

    def action_delete(self) -> None:
        def delete(_: bool) -> None:
            self.app.change(lambda: self.lab.remove(*runs), lambda _: self.app.say(f"{_named(runs)}: deleted."))

        if runs := self.chosen_runs():
            listed = [run.title for run in runs[:_MAX_NAMED]] + ["…"] * (len(runs) > _MAX_NAMED)
            text = "\n".join([*listed, "", "Scores, curves and weights go for good."])
            Confirm(f"Delete {counted(len(runs), 'run')}?", text, "Delete").ask(self.app, delete)

    def action_label(self) -> None:
        from rqa_console.lab.drafts import join_list, split_list

        def save(typed: dict[str, str]) -> None:
            tags = split_list(typed["Tags"])
            if len(runs) > 1 and not tags:
                raise InputError("Type the tags to add.")
            for run in runs:
                untag = [tag for tag in run.tags if tag not in tags and len(runs) == 1]
                self.lab.label(run, name=typed.get("Name"), tag=tags, untag=untag, note=typed.get("Note"))

        if len(runs := self.chosen_runs()) == 1:
            tags = Question("Tags", join_list(runs[0].tags), "with commas between")
            questions = [Question("Name", runs[0].name), tags, Question("Note", runs[0].note)]
            self.app.push_screen(Prompt(f"Label run {runs[0].id}", questions, save))
        elif runs:
            self.app.push_screen(Prompt(f"Tag {_named(runs)}", [Question("Tags", "", "with commas between")], save))

    def _able(self, can: Callable[[ListedRun], bool], verb: str) -> list[ListedRun]:
        chosen = self.chosen_runs()
        able = list(filter(can, chosen))
        if chosen and not able:
            why = f"{chosen[0].title} is {chosen[0].status}" if len(chosen) == 1 else "Among the marked runs"
            self.app.warn(f"{why}: there is nothing to {verb}.")
        return able
