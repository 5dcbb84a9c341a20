"""The keys that act on runs, which the table of runs and the screen of one run share."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING

from textual.binding import BindingType

from engine.display import format_count
from engine.errors import InputError
from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.tui.keys import bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Confirm, Picker, Prompt, PromptField
from rqa_console.tui.widgets.cells import describe_run_choice
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.lab.drafts import Draft

CANCEL = bind("Cancel", "Stop the run at a checkpoint, after asking")
# The footer shows as many as fit, in this order.
RUN_KEYS: list[BindingType] = [
    CANCEL,
    bind("Run/resume", "Resume the run from its last checkpoint", "resume"),
    bind("Compare", "Compare the marked runs, a group's runs, or a run with its parent"),
    bind("Export", "Save the run's model for transformers or ONNX, with a model card"),
    bind("Answers", "Read the run's answers or, with two runs marked, their disagreements"),
    bind("Predict", "Answer a file's questions with the run's model, and write the predictions"),
    bind("Fine-tune", "Set up a new run that starts from this run's weights"),
    bind("Clone", "Set up a new run with this run's settings"),
    bind("Delete", "Delete the run with its scores, curves and weights, after asking"),
    bind("Label", "Edit the run's name, tags and note, or add tags to the marked runs"),
    bind("Ask", "Ask the run's model a question of your own"),
    bind("Probe", "Score the run on changed questions and passages"),
    bind("Calibrate", "Find the confidence above which the run's answers reach a target accuracy"),
    bind("Search", "Search for better settings, starting from this run's", show=False),
]
# For each action that suits only some runs, the statuses of those runs.
_STATUSES_BY_ACTION = {
    "cancel": ("queued", "running"),
    "resume": ("failed", "cancelled", "interrupted"),
    "delete": ("done", "failed", "cancelled", "interrupted"),
    "finetune": ("done", "queued", "running"),
    **dict.fromkeys(["compare", "answers", "export", "predict", "ask", "probe", "calibrate"], ("done",)),
}
_MAX_RUNS_LISTED = 8
_MAX_FOLDER_NAME_LENGTH = 40
_TAGS_HINT = "separate tags with commas"


class RunActions(LabScreen):
    """The actions of `RUN_KEYS`. They import what they need on first use, so that the console opens sooner."""

    def current_run(self) -> Run | None:
        """The run for keys that act on one run."""
        raise NotImplementedError

    def selected_runs(self) -> list[Run]:
        """The runs that an action on several runs, such as Delete, applies to. By default, only the current run."""
        run = self.current_run()
        return [run] if run else []

    def selected_statuses(self) -> Collection[str]:
        """The statuses that occur among the selected runs."""
        return {run.status for run in self.selected_runs()}

    def is_key_useful(self, action: str) -> bool:
        suitable_statuses = _STATUSES_BY_ACTION.get(action)
        if not suitable_statuses:
            return True
        return any(status in suitable_statuses for status in self.selected_statuses())

    def _eligible_runs(self, is_eligible: Callable[[Run], bool], verb: str) -> list[Run]:
        """The selected runs that an action applies to. If there is none, warn that there is nothing to `verb`."""
        selected = self.selected_runs()
        eligible = [run for run in selected if is_eligible(run)]
        if len(selected) == 1 and not eligible:
            self.app.warn(f"There is nothing to {verb}: {selected[0].title} has the status {selected[0].status}.")
        elif selected and not eligible:
            self.app.warn(f"There is nothing to {verb} among the selected runs.")
        return eligible

    def action_compare(self) -> None:
        """Open a comparison of the selected runs.

        A single selected run is compared with the run under the cursor. If those are the same run, it is compared
        with its parents, the runs that it started from.
        """
        current = self.current_run()
        run_ids = [run.id for run in self.selected_runs()]
        if len(run_ids) == 1 and current:
            references = current.parents if run_ids == [current.id] else run_ids
            run_ids = list(dict.fromkeys([*references, current.id]))
        run_ids = [run_id for run_id in run_ids if run_id in self.runs]
        if len(run_ids) > 1:
            self.app.open_comparison(run_ids)
        elif current:
            self.app.warn("Press space to mark the runs to compare. The first run that you mark is the reference.")

    def action_answers(self) -> None:
        """Open the answers of the selected runs if there are exactly two, and otherwise of the current run."""
        runs = self.selected_runs()
        if len(runs) != 2:
            current = self.current_run()
            runs = [current] if current else []
        unfinished = next((run for run in runs if run.status != "done"), None)
        if unfinished:
            self.app.warn(f"{unfinished.title} has the status {unfinished.status}. Only a finished run has answers.")
        elif runs:
            self.app.open_answers(AnswerSelection.of_runs(*(run.id for run in runs)))

    def action_export(self) -> None:
        def open_form(run: Run) -> None:
            folder = "model-" + re.sub(r"\W+", "-", run.name).strip("-")[:_MAX_FOLDER_NAME_LENGTH]
            self.app.open_tool("export", {"run": str(run.id), "folder": folder})

        self._choose_finished_run("export", open_form)

    def action_predict(self) -> None:
        def open_form(run: Run) -> None:
            self.app.open_tool("predict", {"from": str(run.id), "output": f"predictions-{run.id}.jsonl"})

        self._choose_finished_run("predict with", open_form)

    def _choose_finished_run(self, verb: str, use_run: Callable[[Run], None]) -> None:
        """Call `use_run` with the selected finished run. If there are several, ask which one to `verb`."""
        runs = {str(run.id): run for run in self._eligible_runs(lambda run: run.status == "done", verb)}
        if len(runs) == 1:
            use_run(*runs.values())
        elif runs:
            choices = {run_id: describe_run_choice(run) for run_id, run in runs.items()}
            Picker(f"Choose the run to {verb}", choices).ask(self.app, lambda chosen: use_run(runs[chosen[0]]))

    def action_finetune(self) -> None:
        """Open the form for a new run that starts from the current run's weights."""
        from rqa_console.lab.drafts import Draft

        run = self.current_run()
        if run:
            self.app.open_form(Draft.after(run))

    def action_clone(self) -> None:
        """Read the current run's spec in the background, and open the form with it."""

        def read_draft(run: Run) -> "Draft":
            from rqa_console.lab.drafts import Draft

            return Draft.like(self.lab.run(run))

        def open_form(draft: "Draft") -> None:
            if self.is_active:  # The user may have left the screen meanwhile.
                self.app.open_form(draft)

        run = self.current_run()
        if run:
            self.background.read("clone", partial(read_draft, run), open_form)

    def action_probe(self) -> None:
        """Offer to score the selected runs on perturbed data, such as questions with typos."""
        from rqa_console.tui.screens.experiments import ask_to_probe

        runs = self._eligible_runs(lambda run: run.active or run.status == "done", "probe")
        if runs:
            ask_to_probe(self.app, runs)

    def action_calibrate(self) -> None:
        """Open the screen that finds the confidence above which the current run's answers are reliable."""
        from rqa_console.tui.screens.experiments import CalibrationScreen

        run = self.current_run()
        if run:
            self.app.push_screen(CalibrationScreen(run.id))

    def action_search(self) -> None:
        """Offer to set up a hyperparameter search around the current run's settings."""
        from rqa_console.tui.screens.experiments import ask_to_search

        run = self.current_run()
        if run:
            ask_to_search(self.app, run)

    def action_ask(self) -> None:
        """Open the Ask screen, where the user puts their own question to the first two finished runs selected."""
        runs = self._eligible_runs(lambda run: run.status == "done", "ask yet")
        if runs:
            self.app.open_ask(runs=tuple(run.id for run in runs[:2]))

    def action_cancel(self) -> None:
        """Cancel the selected runs that are queued or running, after asking."""
        runs = self._eligible_runs(lambda run: run.active, "cancel")
        if not runs:
            return

        def cancel() -> None:
            self.lab.cancel(*runs)
            # A run that shows no sign of life may never act on the request, so it is killed.
            unresponsive = [run for run in runs if run.is_silent]
            self.lab.cancel(*unresponsive, force=True)

        text = f"{_list_titles(runs)}\n\nA running run writes a checkpoint first. Press r to resume it later."
        confirm = Confirm(f"Stop {format_count(len(runs), 'run')}?", text, "Stop", "Keep going")
        confirm.ask(self.app, lambda _: self._change_runs(cancel, f"Asked {_title_or_count(runs)} to stop."))

    def action_resume(self) -> None:
        runs = self._eligible_runs(lambda run: run.status not in ("running", "done"), "resume")
        if runs:
            self._change_runs(partial(self.lab.resume, *runs), f"Queued {_title_or_count(runs)} again.")

    def action_delete(self) -> None:
        """Delete the selected runs, after asking."""
        runs = self.selected_runs()
        if not runs:
            return
        delete = partial(self.lab.remove, *runs)
        consequences = ["This permanently deletes scores, curves and weights.", *self._describe_dependents(runs)]
        text = f"{_list_titles(runs)}\n\n{' '.join(consequences)}"
        confirm = Confirm(f"Delete {format_count(len(runs), 'run')}?", text, "Delete", "Keep")
        confirm.ask(self.app, lambda _: self._change_runs(delete, f"Deleted {_title_or_count(runs)}."))

    def _describe_dependents(self, runs: Sequence[Run]) -> list[str]:
        """A sentence on the other runs that started from these, and one on each study that uses them."""
        run_ids = {run.id for run in runs}
        sentences = []
        children = [run for run in self.runs.values() if run.id not in run_ids and run_ids.intersection(run.parents)]
        if children:
            child_ids = ", ".join(str(child.id) for child in children[:_MAX_RUNS_LISTED])
            if len(children) > _MAX_RUNS_LISTED:
                child_ids += ", …"
            sentences.append(
                f"{format_count(len(children), 'other run')} started from here ({child_ids}). "
                "Their scores and weights stay, but they can no longer be repeated or given more seeds."
            )
        for name, progress in self.studies.items():
            lost_count = len(run_ids.intersection(progress.runs))
            if lost_count:
                sentences.append(f"The study {name} loses {format_count(lost_count, 'run')} from its tables.")
        return sentences

    def _change_runs(self, work: Callable[[], object], success_notice: str) -> None:
        """Run `work` in the background, and show a notice once it has succeeded."""
        app = self.app  # The screen may have closed by then.
        app.run_change(work, lambda _: app.show_notice(success_notice))

    def action_label(self) -> None:
        """Edit the name, tags and note of one selected run, or add tags to several."""
        runs = self.selected_runs()
        if len(runs) == 1:
            self._ask_for_labels(runs[0])
        elif runs:
            self._ask_for_tags(runs)

    def _ask_for_labels(self, run: Run) -> None:
        """Open a dialog that edits one run's name, tags and note."""
        from rqa_console.lab.drafts import join_list, split_list

        def save(typed: dict[str, str]) -> None:
            tags = split_list(typed["Tags"])
            removed_tags = [tag for tag in run.tags if tag not in tags]
            self.lab.label(run, name=typed["Name"], tag=tags, untag=removed_tags, note=typed["Note"])

        fields = [
            PromptField("Name", run.name),
            PromptField("Tags", join_list(run.tags), _TAGS_HINT),
            PromptField("Note", run.note),
        ]
        self.app.push_screen(Prompt(f"Label run {run.id}", fields, save))

    def _ask_for_tags(self, runs: Sequence[Run]) -> None:
        """Open a dialog that adds tags to several runs."""
        from rqa_console.lab.drafts import split_list

        def save(typed: dict[str, str]) -> None:
            tags = split_list(typed["Tags"])
            if not tags:
                raise InputError("Type at least one tag to add.")
            for run in runs:
                self.lab.label(run, tag=tags)

        self.app.push_screen(Prompt(f"Tag {_title_or_count(runs)}", [PromptField("Tags", hint=_TAGS_HINT)], save))


def _title_or_count(runs: Sequence[Run]) -> str:
    """Text such as "Run 3 (baseline)" for one run, or "4 runs" for several."""
    return runs[0].title if len(runs) == 1 else format_count(len(runs), "run")


def _list_titles(runs: Sequence[Run]) -> str:
    """The titles of the first few runs, one on each line."""
    lines = [run.title for run in runs[:_MAX_RUNS_LISTED]]
    if len(runs) > _MAX_RUNS_LISTED:
        lines.append("…")
    return "\n".join(lines)
