"""The keys that act on runs, wherever runs are shown."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from textual.binding import BindingType

from engine.errors import InputError
from rqa_console.reports.render.text import counted
from rqa_console.tui.keys import key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Confirm, Prompt, PromptField
from rqa_console.workspace.views import ListedRun, RunState

if TYPE_CHECKING:
    from rqa_console.lab.drafts import Draft

RUN_KEYS: list[BindingType] = [
    key("Compare", "Compare the marked runs, a group's runs, or a run with its parent"),
    key("Answers", "Read the run's answers. With two marked, where they disagree."),
    key("Fine-tune", "Compose a run that starts from this one"),
    key("Clone", "Compose a run with this one's settings"),
    key("Cancel", "Stop after a checkpoint, once you have confirmed"),
    key("Run/resume", "Go on from the last checkpoint", "resume"),
    key("Delete", "Delete scores, curves and weights, after asking"),
    key("Label", "Edit the name, tags and note. Marked runs get tags.", show=False),
    key("Probe", "Score it on changed questions and passages", show=False),
    key("Calibrate", "Find the confidence above which its answers are right often enough", show=False),
    key("Search", "Search for better settings, starting from this run's", show=False),
    key("Ask", "Ask its model a question of your own", show=False),
]
_MAX_NAMED = 8


def _named(runs: Sequence[RunState]) -> str:
    return runs[0].title if len(runs) == 1 else counted(len(runs), "run")


def _listed(runs: Sequence[RunState]) -> str:
    return "\n".join([run.title for run in runs[:_MAX_NAMED]] + ["…"] * (len(runs) > _MAX_NAMED))


class RunActions(LabScreen):
    def current_run(self) -> ListedRun | None:
        raise NotImplementedError

    def chosen_runs(self) -> list[ListedRun]:
        return [run] if (run := self.current_run()) else []

    def action_compare(self) -> None:
        ids, run = [run.id for run in self.chosen_runs()], self.current_run()
        if len(ids) == 1 and run:
            ids = list(dict.fromkeys([*(ids if ids != [run.id] else run.parents), run.id]))
        if len(ids := [run_id for run_id in ids if run_id in self.runs]) > 1:
            self.app.open_comparison(ids)
        elif run:
            self.app.warn("Mark the runs to compare with space. The first one marked is the reference.")

    def action_answers(self) -> None:
        runs = self.chosen_runs()
        runs = runs if len(runs) == 2 else [run] if (run := self.current_run()) else []
        if unfinished := [run for run in runs if run.status != "done"]:
            self.app.warn(f"{unfinished[0].title} is {unfinished[0].status}. Answers are kept once a run is done.")
        elif runs:
            self.app.open_answers(*(run.id for run in runs))

    def action_finetune(self) -> None:
        from rqa_console.lab.drafts import Draft

        if run := self.current_run():
            self.app.open_form(Draft.after(run))

    def action_clone(self) -> None:
        def draft(run: ListedRun) -> "Draft":
            from rqa_console.lab.drafts import Draft

            return Draft.like(self.lab.run(run))

        if run := self.current_run():
            self.background.read(
                "clone", lambda: draft(run), lambda made: self.app.open_form(made) if self.is_active else None
            )

    def action_probe(self) -> None:
        from rqa_console.tui.screens.experiments import ask_to_probe

        if runs := self._able(lambda run: run.active or run.status == "done", "probe"):
            ask_to_probe(self.app, runs)

    def action_calibrate(self) -> None:
        from rqa_console.tui.screens.experiments import CalibrationScreen

        if run := self.current_run():
            self.app.push_screen(CalibrationScreen(run.id))

    def action_search(self) -> None:
        from rqa_console.tui.screens.experiments import ask_to_search

        if run := self.current_run():
            ask_to_search(self.app, run)

    def action_ask(self) -> None:
        if runs := self._able(lambda run: run.status == "done", "ask yet"):
            self.app.open_ask(runs=tuple(run.id for run in runs[:2]))

    def action_cancel(self) -> None:
        def cancel() -> None:
            self.lab.cancel(*runs)
            self.lab.cancel(*(run for run in runs if run.is_silent), force=True)

        app = self.app
        if runs := self._able(lambda run: run.active, "cancel"):
            text = f"{_listed(runs)}\n\nA running run writes a checkpoint first, and r resumes it."
            confirm = Confirm(f"Cancel {counted(len(runs), 'run')}?", text, "Cancel")
            confirm.ask(app, lambda _: app.change(cancel, lambda _: app.say(f"{_named(runs)}: asked to stop.")))

    def action_resume(self) -> None:
        if runs := self._able(lambda run: run.status not in ("running", "done"), "resume"):
            self.app.change(lambda: self.lab.resume(*runs), lambda _: self.app.say(f"{_named(runs)}: queued again."))

    def action_delete(self) -> None:
        def delete(_: bool) -> None:
            self.app.change(lambda: self.lab.remove(*runs), lambda _: self.app.say(f"{_named(runs)}: deleted."))

        if runs := self.chosen_runs():
            text = f"{_listed(runs)}\n\nScores, curves and weights go for good."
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
            tags = PromptField("Tags", join_list(runs[0].tags), "with commas between")
            questions = [PromptField("Name", runs[0].name), tags, PromptField("Note", runs[0].note)]
            self.app.push_screen(Prompt(f"Label run {runs[0].id}", questions, save))
        elif runs:
            self.app.push_screen(Prompt(f"Tag {_named(runs)}", [PromptField("Tags", "", "with commas between")], save))

    def _able(self, can: Callable[[ListedRun], bool], verb: str) -> list[ListedRun]:
        chosen = self.chosen_runs()
        able = list(filter(can, chosen))
        if chosen and not able:
            why = f"{chosen[0].title} is {chosen[0].status}" if len(chosen) == 1 else "Among the marked runs"
            self.app.warn(f"{why}: there is nothing to {verb}.")
        return able
