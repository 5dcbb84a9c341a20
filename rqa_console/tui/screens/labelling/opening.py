"""The ways into the labelling screen: from data, from documents, and from one of a run's answers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from engine.data.examples import Span
from engine.errors import InputError
from rqa_console.lab.drafts import join_list, split_list
from rqa_console.lab.labelling import DEFAULT_HELD_OUT_PERCENT, LABELS_FOLDER, file_for_correcting, label_files_in
from rqa_console.lab.labelling_session import Item, LabellingSession, Suggestion
from rqa_console.lab.model_labels import describe_model
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.data.preparing import base_name
from rqa_console.tui.screens.dialogs import Prompt, PromptField
from rqa_console.tui.screens.labelling.screen import LabellingScreen
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.paths import expand_home
from rqa_console.workspace.run import Run


def label_data(screen: LabScreen, paths: Sequence[str]) -> None:
    """Go on labelling a label set or, for any other data, ask how to make one of it."""

    def open_session() -> LabellingSession | None:
        files = label_files_in(screen.lab, paths)
        return LabellingSession(files) if files else None

    def show(session: LabellingSession | None) -> None:
        if session:
            screen.app.push_screen(LabellingScreen(session))
        else:
            _ask_for_label_set(screen, paths)

    screen.background.read("labels", open_session, show)


def _ask_for_label_set(screen: LabScreen, paths: Sequence[str]) -> None:
    """Ask for the questions and documents, copy them into a label set, and open that."""
    app = screen.app
    lab = screen.lab

    def create(typed: dict[str, str]) -> LabellingSession:
        questions = split_list(typed["Questions"])
        documents = [expand_home(path) for path in split_list(typed["Documents"])]
        documents = [path if path.exists() else lab.workspace.root / path for path in documents]
        try:
            held_out = float(typed["Held out %"].strip().removesuffix("%"))
        except ValueError:
            raise InputError("Held out % must be a number, such as 30.") from None
        name = base_name([*map(str, documents), *questions, "labels"])
        output = lab.workspace.root / expand_home(typed["Save in"].strip() or Path(LABELS_FOLDER, name))
        folder = lab.label_set(*questions, documents=documents, output=output, held_out=held_out)
        return LabellingSession(label_files_in(lab, [str(folder)]))

    fields = [
        PromptField("Questions", join_list(paths), "data, or a text file with one a line"),
        PromptField("Documents", hint="a folder, if the questions have no passages"),
        PromptField("Held out %", str(DEFAULT_HELD_OUT_PERCENT)),
        PromptField("Save in", hint=f"{LABELS_FOLDER}/NAME"),
    ]
    about = (
        "rqa labels a copy, and leaves your files as they are. Each question is asked of every document. The held-out "
        "part is drawn at random, for scoring. To only compare models, hold out 100%."
    )
    Prompt("Label answers", fields, create, about).ask(app, lambda session: app.push_screen(LabellingScreen(session)))


def correct_label(screen: LabScreen, runs: Sequence[Run], split: str, answers: Sequence[Answer]) -> None:
    """Open one question's label to correct it. `answers` has each run's answer, which is offered as a suggestion."""

    def open_session() -> tuple[LabellingSession, Item]:
        path, key = file_for_correcting(screen.lab, runs[0], split, answers[0])
        session = LabellingSession([path])
        suggestions = []
        for run, answer in zip(runs, answers, strict=True):
            abstained = not answer.text and answer.mistake != "missing"
            if answer.passage == answers[0].passage and (answer.spans or abstained):
                spans = tuple(Span(*span) for span in answer.spans)
                suggestions.append(Suggestion(describe_model(run), spans, answer.confidence))
        session.suggestions[key] = suggestions
        return session, Item(session.files[0], key)

    screen.app.run_change(open_session, partial(_show_correction, screen))


def _show_correction(screen: LabScreen, opened: tuple[LabellingSession, Item]) -> None:
    if screen.is_active:
        screen.app.push_screen(LabellingScreen(*opened))
