"""Short texts that several screens show: a run's status, progress and scores, and errors."""

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from rqa_console.reports.render.terminal import STATUS_STYLES
from rqa_console.reports.render.text import one_line, terminal_safe
from rqa_console.reports.runs import (
    describe_answerability,
    estimated_steps,
    format_run_time,
    format_slurm_job,
    format_steps,
    warning_kinds,
)
from rqa_console.workspace.forecast import TimeEstimate
from rqa_console.workspace.run import Run

NO_ANSWER = Text("(no answer)", "dim")
MARK = "◆"
"""The symbol beside a row that the user has marked."""

_STATUS_SYMBOLS = {
    "running": "▶",
    "done": "✓",
    "failed": "✗",
    "cancelled": "■",
    "interrupted": "!",
    "blocked": "!",
    "diverged": "✗",
}
_MIN_BAR_WIDTH = 4
_SUMMARY_BAR_WIDTH = 12


def status_text(status: str) -> Text:
    """A status in its colour, after a symbol that tells it apart without colour."""
    symbol = _STATUS_SYMBOLS.get(status, "·")
    return Text(f"{symbol} {status}", STATUS_STYLES.get(status, "dim"))


def error_text(message: str) -> Text:
    return Text(f"✗ {terminal_safe(message)}", "red")


def format_score(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def describe_run_choice(run: Run) -> str:
    """A run in a list to choose from: its name and recipe, its F1 or else its status, and its warnings."""
    outcome = f"F1 {run.f1:.2f}" if run.status == "done" and run.f1 is not None else run.status
    return " · ".join(filter(None, [run.name, run.recipe, outcome, warning_kinds([run])]))


def progress_bar(fraction: float, width: int) -> Text:
    filled = round(min(fraction, 1) * width)
    return Text.assemble(("━" * filled, "cyan"), ("┄" * (width - filled), "dim"))


def progress_text(run: Run | None, width: int, estimate: TimeEstimate | None = None) -> Text:
    """A run's step count, after a bar if there is room. A run that has not started shows its estimated steps."""
    if not run or not run.total_steps:
        return Text(estimated_steps(estimate), "dim")
    count = format_steps(run)
    is_too_wide = len(count) > width
    if run.status == "done":
        return Text("100%" if is_too_wide else count, "dim")

    fraction = run.step / run.total_steps
    if is_too_wide:
        count = f"{fraction:.0%}"
    # Leave room for the final count, such as "1,000/1,000", so that the bar keeps its width.
    final_count_width = 2 * len(f"{run.total_steps:,}") + 1
    bar_width = width - max(len(count), final_count_width) - 1
    if bar_width < _MIN_BAR_WIDTH:
        return Text(count)
    return Text.assemble(progress_bar(fraction, bar_width), count.rjust(width - bar_width))


def shorten(name: str, width: int) -> str:
    """Fit a name into `width` by cutting out its middle, since the names in a sweep differ at their ends."""
    name = one_line(name)
    if cell_len(name) <= width or width < 2:
        return name
    head_width = width // 3
    head = set_cell_size(name, head_width)
    tail = set_cell_size(name[::-1], width - head_width - 1)[::-1]  # rich can only cut from the right.
    return f"{head}…{tail}"


def run_problems(run: Run) -> Text:
    """The run's error if it has one, and otherwise the warnings about its scores."""
    if run.error:
        return Text.assemble(status_text(run.status), f": {terminal_safe(run.error)}")
    return Text("\n".join(f"! {warning['message']}" for warning in run.warnings), "yellow")


def run_summary(run: Run, device: str = "") -> Text:
    """One line on a run: its progress and time left, or how it ended. `device` is where it runs, if that is known."""
    summary = status_text(run.status)
    parts = []
    if run.status != "done" and run.total_steps:
        fraction = run.step / run.total_steps
        summary = Text.assemble(summary, "  ", progress_bar(fraction, _SUMMARY_BAR_WIDTH), f" {fraction:.0%}")
    if run.status == "running" and run.seconds_left is not None:
        parts.append(format_run_time(run))
    if run.status != "done" and run.total_steps:
        parts.append(f"step {format_steps(run)}")
    if run.error:
        parts.append(run.error)
    elif run.activity and run.activity != "training":
        parts.append(run.activity)
    parts.append(f"job {format_slurm_job(run)}" if run.job else device)
    if run.status == "running" and run.tokens_per_second:
        parts.append(f"{run.tokens_per_second:,.0f} tokens/s")
    if not run.active:
        parts.append(format_run_time(run))
    if run.status == "done" and run.total_steps:
        parts.append(f"weights from step {run.kept_step:,}")
    if run.status == "done" and run.scored_on:
        parts.append(f"scored on {run.scored_on}")
    parts.append(describe_answerability(vars(run)))  # Its has-answer and no-answer F1, if it has them.
    details = " · ".join(part for part in parts if part)
    return Text.assemble(summary, "  ", one_line(details))
