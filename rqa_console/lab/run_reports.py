"""Reports on runs: confidence thresholds and plots, and writing tables and figures to files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from rqa_console.lab.plotting import method_colours, read_methods
from rqa_console.lab.reading import RunRef, as_list, find_with_seeds, lineages_of
from rqa_console.workspace.paths import expand_home

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.method_curves import PlottedMethod
    from rqa_console.reports.render.table import Table

DEFAULT_ACCURACY = 80
_RISK_CURVE_NAMES = ("risk", "risk-coverage")


def calibrate(
    lab: "Lab",
    ref: RunRef,
    accuracy: float | None = None,
    min_f1: float | None = None,
    *,
    precision: float | None = None,
    recall: float | None = None,
) -> dict[str, Any]:
    """Find the confidence above which `accuracy` percent of answers are right, and the best `no_answer_threshold`.

    Returns what `rqa calibrate --json` prints. An answer is right if it matches exactly or, given `min_f1`, has at
    least that F1. The thresholds are chosen on the val data, and checked on the test data or else by cross-validation.
    No model is loaded. `accuracy` defaults to 80.

    For a run with `answers="all"`, it finds the `span_threshold` at which the spans reach a `precision` or a `recall`
    in percent or, given neither, their best F1.
    """
    from rqa_console.analysis import calibration
    from rqa_console.analysis.span_calibration import Target, calibrate_spans

    run = lab.run(ref)
    if [accuracy, precision, recall].count(None) < 2:
        raise InputError("A threshold has one target. Give only one of accuracy, precision and recall.")
    if precision is None:  # Both are the share of the given answers that are right.
        precision = accuracy
    if recall is not None and not run.has_several_answers:
        raise InputError(f"{run.title} gives one answer to a question. A recall needs a run with --answers all.")
    splits = run.scored_splits()  # The test split comes first, if there are two.
    held_out_answers = lab.answers(run, splits[0]) if len(splits) > 1 else ()
    tuning_answers = lab.answers(run, splits[-1])
    if not run.has_several_answers:
        accuracy = DEFAULT_ACCURACY if precision is None else precision
        return calibration.calibrate(run, tuning_answers, held_out_answers, accuracy, min_f1)
    target = Target("f1")
    if precision is not None:
        target = Target("precision", precision)
    elif recall is not None:
        target = Target("recall", recall)
    return calibrate_spans(run, tuning_answers, held_out_answers, target, min_f1)


def plot(
    lab: "Lab", *refs: RunRef, metrics: Sequence[str] = (), smoothing: float = 0.0, group_seeds: bool = False
) -> "Figure":
    """Plot runs' curves. Returns a figure, which shows as a picture in a notebook.

    `metrics` names logged metrics, such as "val_loss" or "lr", or "risk" for the risk-coverage curve. `smoothing` is
    the weight of a moving average, such as 0.9. `rqa_console.reports.figure_files.save_figure` writes the figure.

    With `group_seeds`, runs that differ only in seed or fold share a line: their mean, with their range shaded. A name
    then also stands for its finished seeds and folds, such as NAME-seed2.
    """
    from rqa_console.reports.figure import Figure, curves_figure, seeds_notes

    methods = _methods_to_plot(lab, refs, group_seeds)
    names = as_list(metrics)
    logged_metrics = [name for name in names if name.lower() not in _RISK_CURVE_NAMES]
    wants_risk = len(logged_metrics) < len(names)
    if wants_risk and not logged_metrics:
        figure = Figure("", [], seeds_notes(methods))
    else:
        figure = curves_figure(methods, logged_metrics, smoothing)
    if wants_risk:
        return _with_risk_panel(lab, figure, methods)
    return figure


def _methods_to_plot(lab: "Lab", refs: Sequence[RunRef], group_seeds: bool) -> list["PlottedMethod"]:
    """The runs behind each line of a plot: a method's seeds or, without `group_seeds`, one run with its id and name."""
    from rqa_console.reports.method_curves import group_by_method

    lineages = lineages_of(lab)
    colours = method_colours(lineages)
    if group_seeds:
        runs = find_with_seeds(lab, refs, lineages)
        return read_methods(lab, group_by_method(runs, lineages), colours)

    runs = lab.find(refs)
    methods = read_methods(lab, [[run] for run in runs], colours)
    return [method._replace(label=f"{run.id} {run.name}") for method, run in zip(methods, runs, strict=True)]


def _with_risk_panel(lab: "Lab", figure: "Figure", methods: Sequence["PlottedMethod"]) -> "Figure":
    """The figure with one more panel: each method's risk-coverage curve, on its test data if it has any."""
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.scores.calibration import risk_panel

    runs = [run for method in methods for run in method.runs]
    answers_by_id = {run.id: lab.answers(run, run.scored_splits()[0]) for run in runs}
    question_sets = {frozenset(answer.key for answer in answers) for answers in answers_by_id.values()}
    notes = list(figure.notes)
    if len(question_sets) > 1:
        notes.append("These runs answered different questions, so their risk-coverage curves are not comparable.")
    return Figure("", [*figure.panels, risk_panel(methods, answers_by_id)], notes)


def export_path(lab: "Lab", typed: str | Path) -> Path:
    """The absolute path for a file name that the user typed, with `~` expanded."""
    return expand_home(typed).absolute()


def write_export(lab: "Lab", path: Path, tables: Sequence["Table"], figure: Callable[[], "Figure | None"]) -> Path:
    """Write the tables or the figure to `path`, whichever its suffix asks for, and return the path.

    `figure` draws the figure, and is called only if the suffix is not that of a table format.
    """
    from rqa_console.reports.render import exports

    table_format = exports.KINDS.get(path.suffix[1:].lower())
    if table_format:
        exports.save_tables(tables, lambda: [table.as_dict() for table in tables], table_format, path)
        return path

    from rqa_console.reports.figure_files import save_figure

    drawing = figure()
    if drawing and path.suffix.lower() in exports.FIGURE_SUFFIXES:
        save_figure(drawing, path)
        return path
    suffixes = list(exports.SUFFIXES.values())
    if drawing:
        suffixes.extend(exports.FIGURE_SUFFIXES)
    raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(suffixes)}.")
