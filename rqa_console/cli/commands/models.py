"""The commands that use a model: `predict`, `ask` and `export`."""

import gc
import json
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from engine.display import format_count
from engine.errors import InputError
from engine.gc_pause import gc_paused
from rqa_console.cli.common import AsJson, Data, OneRun, open_lab, say, show, show_json
from rqa_console.cli.completion import complete_run
from rqa_console.lab.exporting import ONNX_CHECK
from rqa_console.progress import TaskProgress
from rqa_console.reports.render.passages import Highlight, excerpt
from rqa_console.reports.render.text import one_line

if TYPE_CHECKING:
    from engine.evaluation.confidence import Candidate

_ANSWER_STYLE = "bold green"
_EXCERPT_INDENT = 6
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
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="FIELD=VALUE",
        help="Set no_answer (on or off), no_answer_threshold or mention_bonus. Repeatable.",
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
            "or a .csv or .tsv of Id,Predicted.",
        ),
    ],
    limit: Annotated[int | None, typer.Option(metavar="N", help="Use only N questions of each data set.")] = None,
    as_json: AsJson = False,
    # `_answering_fields` reads the rest from the context.
    min_confidence: MinConfidence = None,
    max_length: MaxLength = None,
    overlap: Overlap = None,
    max_answer_length: MaxAnswerLength = None,
    precision: Precision = None,
    decoder: Decoder = None,
    assignments: Assignments = None,
) -> None:
    """Answer every question in data files, and write the predictions."""
    with TaskProgress() as progress:
        predictions = open_lab(context).predict(
            *data,
            run=run,
            model=model,
            expert=expert,
            output=output,
            limit=limit,
            progress=progress.start_task("predicting"),
            **_answering_fields(context),
        )
    empty_count = sum(not answer for answer in predictions.values())
    written = format_count(len(predictions), "prediction")
    if empty_count:
        written += f", {empty_count:,} of them empty,"
    say(f"Wrote {written} to {output}.")
    if as_json:
        show_json({"questions": len(predictions), "empty": empty_count, "file": str(output.absolute())})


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
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="A UTF-8 file to ask about, in place of --text.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many answers to show, the best included.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each question.")] = False,
    # `_answering_fields` reads the rest from the context.
    min_confidence: MinConfidence = None,
    max_length: MaxLength = None,
    overlap: Overlap = None,
    max_answer_length: MaxAnswerLength = None,
    precision: Precision = None,
    decoder: Decoder = None,
    assignments: Assignments = None,
) -> None:
    """Answer questions about a text."""
    from engine.systems.answerer import check_question

    # Check the input first, since loading the model is slow.
    passage = _read_passage(text, file)
    for question in questions or ():
        check_question(question, top)
    with gc_paused():
        answerer = open_lab(context).answerer(run, model=model, expert=expert, **_answering_fields(context))
        gc.freeze()  # The libraries' objects live for good, and scanning them would delay the first answer.

    for question in questions or _questions_from_input():
        candidates = answerer.ask(question, passage, top)
        if as_json:
            answers = [candidate._asdict() for candidate in candidates]
            print(json.dumps({"question": question, "answer": candidates[0].text, "answers": answers}), flush=True)
        else:
            # A question that was typed at the prompt is on the screen already.
            was_typed = not questions and sys.stdin.isatty()
            show(_draw_answers(None if was_typed else question, passage, candidates))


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


def _read_passage(text: str | None, file: Path | None) -> str:
    """The passage to ask about, from `--text` or `--file`. Raises if it is missing, empty or too long."""
    from engine.data.io.limits import MAX_PASSAGE_CHARACTERS
    from engine.data.io.text_files import open_text
    from engine.systems.answerer import check_text

    if (text is None) == (file is None):
        raise InputError("Say what to ask about, with one of --text TEXT and --file FILE.")
    if file:
        with open_text(file.expanduser()) as stream:
            text = stream.read(MAX_PASSAGE_CHARACTERS + 1)  # One more than the limit shows that a file is too long.
    if not text or text.isspace():
        raise InputError(f"{file or 'The text'} is empty, so there is nothing to ask about.")
    check_text(text)
    return text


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


def _draw_answers(question: str | None, passage: str, candidates: "Sequence[Candidate]") -> Group:
    """The question if it is given, the best answer with the text around it, and the other candidates."""

    def answer_line(candidate: "Candidate", style: str = "") -> Text:
        answer = one_line(candidate.text) or "(no answer)"
        return Text.assemble((f"{candidate.percent:>4}  ", "dim"), (answer, style))

    best, *others = candidates
    lines: list[RenderableType] = []
    if question:
        lines.append(Text(one_line(question), "bold"))
    lines.append(answer_line(best, _ANSWER_STYLE))
    if best.text and best.start is not None and best.end is not None:
        # The brackets mark the span where there is no colour.
        marked_passage = f"{passage[: best.start]}[{best.text}]{passage[best.end :]}"
        highlight = Highlight(best.start, best.end + len("[]"), _ANSWER_STYLE)
        lines.append(Padding(excerpt(marked_passage, [highlight]), (0, 0, 0, _EXCERPT_INDENT)))
    lines += [answer_line(candidate) for candidate in others]
    return Group(*lines)
