"""`predict`, `ask` and `export`."""

import json
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Group
from rich.padding import Padding
from rich.text import Text

from engine.errors import InputError
from rqa_console.cli.bars import bars
from rqa_console.cli.common import AsJson, Data, OneRun, open_lab, say, show, show_json
from rqa_console.cli.completion import run_names
from rqa_console.lab.exporting import ONNX_CHECK
from rqa_console.reports.render.passages import Highlight, excerpt
from rqa_console.reports.render.text import counted, one_line

if TYPE_CHECKING:
    from engine.evaluation.confidence import Candidate

From = Annotated[
    str | None, typer.Option("--from", metavar="RUN", help="Use a finished run's model.", autocompletion=run_names)
]
Model = Annotated[str | None, typer.Option(metavar="NAME_OR_FOLDER", help="Or any other model.")]
Expert = Annotated[str | None, typer.Option(metavar="NAME", help="In a set of experts, the one to answer everything.")]
_AS_THE_RUN = "[default: as in the model's run]"
MaxLength = Annotated[str | None, typer.Option(metavar="TOKENS", help=f"Length of a window. {_AS_THE_RUN}")]
Overlap = Annotated[str | None, typer.Option(metavar="TOKENS", help="Tokens that neighbouring windows share.")]
MaxAnswerLength = Annotated[str | None, typer.Option(metavar="TOKENS", help="Longest answer to predict.")]
Decoder = Annotated[str | None, typer.Option(metavar="exact|course|probability", help="How logits become an answer.")]
Precision = Annotated[
    str | None, typer.Option(metavar="auto|fast|fp32|bf16|fp16", help=f"Type of the matrix products. {_AS_THE_RUN}")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Set no_answer (on, off), no_answer_threshold or mention_bonus."),
]
MinConfidence = Annotated[
    str | None, typer.Option(metavar="X", help="Give no answer below this confidence. See `rqa calibrate`.")
]
_ANSWER_STYLE = "bold green"


def predict(
    context: typer.Context,
    data: Data,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .json of {id: answer}, a .jsonl with confidences, or an Id,Predicted .csv.",
        ),
    ],
    run: From = None,
    model: Model = None,
    expert: Expert = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Use only N questions of each data set.")] = None,
    max_length: MaxLength = None,
    overlap: Overlap = None,
    max_answer_length: MaxAnswerLength = None,
    decoder: Decoder = None,
    precision: Precision = None,
    min_confidence: MinConfidence = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Answer every question of some data, and write the predictions."""
    with bars() as start:
        predictions = open_lab(context).predict(
            *data,
            run=run,
            model=model,
            expert=expert,
            output=output,
            limit=limit,
            progress=start("predicting"),
            **_fields(context),
        )
    empty = sum(not answer for answer in predictions.values())
    say(f"Wrote {counted(len(predictions), 'prediction')}{f', {empty:,} of them empty,' * bool(empty)} to {output}.")
    if as_json:
        show_json({"questions": len(predictions), "empty": empty, "file": str(output.absolute())})


def ask(
    context: typer.Context,
    questions: Annotated[
        list[str] | None,
        typer.Argument(metavar="[QUESTION...]", help="Each in quotes. With none, it prompts for them."),
    ] = None,
    text: Annotated[str | None, typer.Option("--text", metavar="TEXT", help="The text to ask about.")] = None,
    file: Annotated[Path | None, typer.Option("--file", metavar="FILE", help="Or a UTF-8 file that holds it.")] = None,
    run: From = None,
    model: Model = None,
    expert: Expert = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="Answers to show, the best included.")] = 3,
    max_length: MaxLength = None,
    overlap: Overlap = None,
    max_answer_length: MaxAnswerLength = None,
    decoder: Decoder = None,
    precision: Precision = None,
    min_confidence: MinConfidence = None,
    assignments: Assignments = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each question.")] = False,
) -> None:
    """Answer questions about a text."""
    from engine.systems.span_reader import check_question

    passage = _passage(text, file)
    for question in questions or ():
        check_question(question, top)
    answerer = open_lab(context).answerer(run, model=model, expert=expert, **_fields(context))
    for question in questions or _prompted():
        found = answerer.ask(question, passage, top)
        if as_json:
            answers = [candidate._asdict() for candidate in found]
            print(json.dumps({"question": question, "answer": found[0].text, "answers": answers}), flush=True)
        else:
            show(_drawn(question if questions or not sys.stdin.isatty() else None, passage, found))


def export(
    context: typer.Context,
    run: OneRun,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or an empty folder.")],
    onnx: Annotated[bool, typer.Option("--onnx", help="Write model.onnx, checked against the run and scored.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="Also quantize it, and say what that costs.")] = False,
    min_confidence: MinConfidence = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's model for other tools, with a model card."""
    for number in (signal.SIGHUP, signal.SIGTERM):  # So that half a copy is cleared away.
        if signal.getsignal(number) == signal.SIG_DFL:
            context.call_on_close(
                partial(signal.signal, number, signal.signal(number, lambda got, _: sys.exit(128 + got)))
            )
    with bars() as start:
        progress = start("scoring it") if onnx or int8 else lambda done, total: None
        written = open_lab(context).export_model(
            run, folder, onnx=onnx, int8=int8, progress=progress, **_fields(context)
        )
    check = json.loads((written / ONNX_CHECK).read_text()) if onnx or int8 else None
    say(f"Wrote {folder}. Its README.md holds the data, settings and scores.")
    if check:
        from rqa_console.reports.model_card import check_in_words

        say(check_in_words(check))
    if as_json:
        show_json(
            {"folder": str(written), "files": sorted(file.name for file in written.iterdir())}
            | ({"onnx": check} if check else {})
        )


def _fields(context: typer.Context) -> dict[str, Any]:
    from engine.model.inference_config import READING_FIELDS
    from rqa_console.workspace.field_parsing import parse_fields

    flags = {name: context.params.get(name) for name in READING_FIELDS}
    fields = parse_fields(flags, context.params["assignments"] or [])
    if unknown := fields.keys() - set(READING_FIELDS):
        raise InputError(f"--set cannot change {min(unknown)!r} here. It takes: {', '.join(READING_FIELDS)}.")
    return fields


def _passage(text: str | None, file: Path | None) -> str:
    from engine.data.io.limits import MAX_PASSAGE_CHARACTERS
    from engine.data.io.text_files import open_text
    from engine.systems.span_reader import check_text

    if (text is None) == (file is None):
        raise InputError("Say what to ask about, with one of --text TEXT and --file FILE.")
    if file:
        with open_text(file.expanduser()) as opened:
            text = opened.read(MAX_PASSAGE_CHARACTERS + 1)
    if not text or text.isspace():
        raise InputError(f"{file or 'The text'} is empty, so there is nothing to ask about.")
    check_text(text)
    return text


def _prompted() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from filter(None, map(str.strip, sys.stdin))
        return
    with suppress(ImportError):
        import readline  # noqa: F401 - gives input() its editing keys and history
    say("Type a question. An empty line ends.", "dim")
    with suppress(EOFError, KeyboardInterrupt):
        while question := input("? " if sys.stdout.isatty() else "").strip():
            yield question


def _drawn(question: str | None, passage: str, found: "Sequence[Candidate]") -> Group:
    def line(candidate: "Candidate", style: str) -> Text:
        return Text.assemble(
            (f"{candidate.probability:4.0%}  ", "dim"), (one_line(candidate.text) or "(no answer)", style)
        )

    best, *others = found
    # The brackets mark the span where there is no colour.
    bracketed = f"{passage[: best.start]}[{best.text}]{passage[best.end :]}"
    around = Padding(excerpt(bracketed, [Highlight(best.start, best.end + 2, _ANSWER_STYLE)]), (0, 0, 0, 6))
    return Group(
        *([Text(one_line(question), "bold")] if question else []),
        line(best, _ANSWER_STYLE),
        *([around] if best.text else []),
        *(line(candidate, "") for candidate in others),
    )
