"""The commands that use a model: `predict`, `ask`, `data label` and `export`."""

import gc
import json
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Group
from rich.text import Text

from engine.display import format_count
from engine.errors import InputError
from engine.gc_pause import gc_paused
from rqa_console.cli.common import AsJson, Data, OneRun, open_lab, say, show, show_json
from rqa_console.cli.completion import complete_run
from rqa_console.lab import Lab
from rqa_console.lab.exporting import ONNX_CHECK
from rqa_console.lab.model_labels import LEFT_OUT
from rqa_console.progress import TaskProgress
from rqa_console.reports.citations import draw_citations
from rqa_console.reports.render.text import one_line

if TYPE_CHECKING:
    from engine.documents.folders import Documents

_EXIT_STATUS_BASE_FOR_SIGNALS = 128
_MODEL = "Which model"
_ANSWERING = "How it answers (by default, as in the model's run)"

From = Annotated[
    str | None,
    typer.Option(
        "--from", metavar="RUN", help="Use a finished run's model.", autocompletion=complete_run, rich_help_panel=_MODEL
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME_OR_FOLDER", help="Use a Hugging Face model, or one in a folder.", rich_help_panel=_MODEL
    ),
]
Expert = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="If the model combines several (experts), answer with only this one.",
        rich_help_panel=_MODEL,
    ),
]
MinConfidence = Annotated[
    str | None,
    typer.Option(
        metavar="X",
        help="Give no answer below this confidence, from 0 to 1. `rqa calibrate` finds a value.",
        rich_help_panel=_ANSWERING,
    ),
]
MaxLength = Annotated[
    str | None,
    typer.Option(metavar="TOKENS", help="How many tokens the model reads at once.", rich_help_panel=_ANSWERING),
]
Overlap = Annotated[
    str | None,
    typer.Option(metavar="TOKENS", help="How many tokens neighbouring windows share.", rich_help_panel=_ANSWERING),
]
MaxAnswerLength = Annotated[
    str | None, typer.Option(metavar="TOKENS", help="The longest answer to predict.", rich_help_panel=_ANSWERING)
]
Precision = Annotated[
    str | None,
    typer.Option(
        metavar="auto|fast|fp32|bf16|fp16", help="The numerical precision to compute in.", rich_help_panel=_ANSWERING
    ),
]
Decoder = Annotated[
    str | None,
    typer.Option(
        metavar="exact|course|probability", help="How logits are turned into an answer.", rich_help_panel=_ANSWERING
    ),
]
TopWindows = Annotated[
    str | None,
    typer.Option(
        metavar="K",
        help="Read only the K windows that BM25 ranks highest, or `all`. [default: all of one document, 8 of several]",
        rich_help_panel=_ANSWERING,
    ),
]
Answers = Annotated[
    str | None,
    typer.Option(
        metavar="one|all", help="Give the best span, or all that are part of the answer.", rich_help_panel=_ANSWERING
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="FIELD=VALUE",
        help="Set no_answer (on or off), no_answer_threshold, span_threshold or mention_bonus. Repeatable.",
        rich_help_panel=_ANSWERING,
    ),
]


def predict(
    context: typer.Context,
    data: Data,
    run: From = None,
    model: Model = None,
    expert: Expert = None,
    *,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The file to write: a .json of {id: answer}, a .jsonl with confidences, "
            "or a .csv or .tsv of Id,Predicted. With --documents, also an .xlsx.",
        ),
    ],
    documents: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Ask the questions of this folder or file. DATA may then be a text file with one a line. Repeatable.",
        ),
    ] = None,
    each: Annotated[
        bool, typer.Option("--each", help="Answer every question in every document. If stopped, it resumes.")
    ] = False,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Use only N questions of each data set.")] = None,
    as_json: AsJson = False,
    # `_answering_fields` reads the rest from the context.
    min_confidence: MinConfidence = None,
    top_windows: TopWindows = None,
    answers: Answers = None,
    max_length: MaxLength = None,
    overlap: Overlap = None,
    max_answer_length: MaxAnswerLength = None,
    precision: Precision = None,
    decoder: Decoder = None,
    assignments: Assignments = None,
) -> None:
    """Answer every question in data files, and write the predictions."""
    options = {"run": run, "model": model, "expert": expert, "limit": limit, **_answering_fields(context)}
    if documents:
        _predict_documents(open_lab(context), data, documents, each, output, options, as_json)
        return
    if each:
        raise InputError("--each answers in every document, so it needs --documents FOLDER.")
    with TaskProgress() as progress:
        on_progress = progress.start_task("predicting")
        predictions = open_lab(context).predict(*data, output=output, progress=on_progress, **options)
    empty_count = sum(not answer for answer in predictions.values())
    written = format_count(len(predictions), "prediction")
    if empty_count:
        written += f", {empty_count:,} of them empty,"
    say(f"Wrote {written} to {output}.")
    if as_json:
        show_json({"questions": len(predictions), "empty": empty_count, "file": str(output.absolute())})


def _predict_documents(
    lab: Lab, data: list[str], documents: list[str], each: bool, output: Path, options: dict[str, Any], as_json: bool
) -> None:
    """Answer questions from documents, write the answers, and say how much was read."""
    with TaskProgress() as progress:
        answers = lab.predict_documents(
            *data, documents=documents, each=each, output=output, start_task=progress.start_task, **options
        )
    answered = [answer for answer in answers if answer.citations]
    empty_count = sum(not answer.given for answer in answered)
    coverage = None if each else getattr(answers[0].citations, "coverage", None)
    if coverage:
        say(f"Each question read the best {coverage.windows_read:,} of about {coverage.windows:,} windows.", "dim")
    say(f"Wrote {format_count(len(answered), 'answer')} to {output}. In {empty_count:,}, the model found none.")
    if as_json:
        questions = len({answer.id for answer in answers})
        show_json(
            {"questions": questions, "answers": len(answered), "empty": empty_count, "file": str(output.absolute())}
        )


def ask(
    context: typer.Context,
    questions: Annotated[
        list[str] | None,
        typer.Argument(metavar="[QUESTION...]", help="The questions, each in quotes. With none, it prompts for them."),
    ] = None,
    run: From = None,
    model: Model = None,
    expert: Expert = None,
    text: Annotated[str | None, typer.Option("--text", metavar="TEXT", help="The text to ask about.")] = None,
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--file", metavar="PATH", help="A text, Markdown, HTML, PDF or DOCX file, or a folder of them. Repeatable."
        ),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many answers to show, the best included.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each question.")] = False,
    # `_answering_fields` reads the rest from the context.
    min_confidence: MinConfidence = None,
    top_windows: TopWindows = None,
    answers: Answers = None,
    max_length: MaxLength = None,
    overlap: Overlap = None,
    max_answer_length: MaxAnswerLength = None,
    precision: Precision = None,
    decoder: Decoder = None,
    assignments: Assignments = None,
) -> None:
    """Answer questions about a text, or about files and folders."""
    from engine.data.io.prediction_writing import answer_of
    from engine.systems.answerer import check_question

    # Check the input first, since loading the model is slow.
    lab = open_lab(context)
    for question in questions or ():
        check_question(question, top)
    documents = _read_documents(lab, text, files)
    with gc_paused():
        answerer = lab.answerer(run, model=model, expert=expert, **_answering_fields(context))
        gc.freeze()  # The libraries' objects live for good, and scanning them would delay the first answer.

    for question in questions or _questions_from_input():
        citations = answerer.ask(question, documents, top)
        if as_json:
            line = {"question": question, "answer": answer_of(citations, answerer.has_parts)}
            read = citations.coverage._asdict() if citations.coverage else None
            print(json.dumps({**line, "answers": [answer._asdict() for answer in citations], "read": read}), flush=True)
        else:
            # A question that was typed at the prompt is on the screen already.
            was_typed = not questions and sys.stdin.isatty()
            heading = [] if was_typed else [Text(one_line(question), "bold")]
            show(Group(*heading, draw_citations(citations, answerer.has_parts)))


def label_data(
    context: typer.Context,
    data: Data,
    run: From = None,
    model: Model = None,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The SQuAD JSON file to write.")],
    limit: Annotated[int | None, typer.Option(metavar="N", help="Use only N questions of each data set.")] = None,
    least_confidence: Annotated[
        float, typer.Option("--min-confidence", metavar="X", help="Leave out answers below this, from 0 to 1.")
    ] = 0,
    as_json: AsJson = False,
    # `_answering_fields` reads the rest from the context.
    top_windows: TopWindows = None,
    answers: Answers = None,
    assignments: Assignments = None,
) -> None:
    """Write a model's or an LLM's answers as model-labelled training data."""
    options = {"min_confidence": least_confidence, **_answering_fields(context)}
    with TaskProgress() as progress:
        on_progress = progress.start_task("labelling")
        counts = open_lab(context).label_data(
            *data, run=run, model=model, output=output, limit=limit, progress=on_progress, **options
        )
    written = format_count(counts["questions"], "model-labelled question")
    say(f"Wrote {written} to {output}, {counts['unanswerable']:,} of them without an answer.")
    for reason, description in LEFT_OUT.items():
        if counts[reason]:
            say(f"Left out: answers {description} ({counts[reason]:,}).")
    if as_json:
        show_json(counts | {"file": str(output.absolute())})


def export(
    context: typer.Context,
    run: OneRun,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or an empty folder to write to.")],
    onnx: Annotated[
        bool, typer.Option("--onnx", help="Write model.onnx, and compare its logits and scores with the run's.")
    ] = False,
    int8: Annotated[
        bool, typer.Option("--int8", help="Write model.onnx quantized to int8, and report the change in F1.")
    ] = False,
    as_json: AsJson = False,
    # `_answering_fields` reads the rest from the context.
    min_confidence: MinConfidence = None,
    assignments: Assignments = None,
) -> None:
    """Save a run's model for transformers or ONNX, with a model card."""
    _exit_cleanly_on_termination(context)
    is_onnx = onnx or int8
    with TaskProgress() as progress:
        options = _answering_fields(context)
        if is_onnx:
            options["progress"] = progress.start_task("scoring the ONNX model")
        written = open_lab(context).export_model(run, folder, onnx=onnx, int8=int8, **options)
    say(f"Wrote {folder}. Its README.md describes the data, settings and scores.")

    summary: dict[str, Any] = {"folder": str(written), "files": sorted(file.name for file in written.iterdir())}
    if is_onnx:
        from rqa_console.reports.model_card import describe_onnx_check

        summary["onnx"] = json.loads((written / ONNX_CHECK).read_text())
        say(describe_onnx_check(summary["onnx"]))
    if as_json:
        show_json(summary)


def _exit_cleanly_on_termination(context: typer.Context) -> None:
    """Until the command ends, turn SIGHUP and SIGTERM into SystemExit, so that half-written files are removed."""

    def exit_on_signal(signal_number: int, frame: object) -> None:
        sys.exit(_EXIT_STATUS_BASE_FOR_SIGNALS + signal_number)

    for signal_number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # An ignored signal, as under nohup, stays ignored.
            signal.signal(signal_number, exit_on_signal)
            context.call_on_close(partial(signal.signal, signal_number, signal.SIG_DFL))


def _answering_fields(context: typer.Context) -> dict[str, Any]:
    """The settings for how a model answers, from the command's flags and `--set`. Raises if any other is set."""
    from engine.model.inference_config import READING_FIELDS
    from rqa_console.workspace.field_parsing import parse_fields

    flags = {name: context.params.get(name) for name in READING_FIELDS}
    fields = parse_fields(flags, context.params["assignments"] or [])
    unknown = fields.keys() - set(READING_FIELDS)
    if unknown:
        raise InputError(f"--set cannot change {min(unknown)!r} here. It takes: {', '.join(READING_FIELDS)}.")
    return fields


def _read_documents(lab: Lab, text: str | None, files: list[str] | None) -> "Documents":
    """What to ask about, from `--text` or `--file`. Raises if it is missing, empty or too long."""
    from engine.systems.answerer import text_as_documents

    if (text is None) == (not files):
        raise InputError("Say what to ask about, with one of --text TEXT and --file PATH.")
    if text is not None:
        return text_as_documents(text)
    with TaskProgress() as progress:
        return lab.documents(*files or (), progress=progress.start_task("reading the documents"))


def _questions_from_input() -> Iterator[str]:
    """Yield each line of piped input or, in a terminal, each question that the user types until an empty line."""
    if not sys.stdin.isatty():
        for line in sys.stdin:
            if line.strip():
                yield line.strip()
        return

    with suppress(ImportError):
        import readline  # noqa: F401 - gives input() its editing keys and history
    say("Type a question, or an empty line to quit.", "dim")
    prompt = "? " if sys.stdout.isatty() else ""
    with suppress(EOFError, KeyboardInterrupt):
        while question := input(prompt).strip():
            yield question
