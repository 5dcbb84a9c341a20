"""How a run's status, progress and scores are written."""

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from rqa_console.reports.render.terminal import STATUS_STYLES
from rqa_console.reports.render.text import one_line, printable
from rqa_console.reports.runs import estimated_steps, halves_in_words, placement, steps, timing
from rqa_console.workspace.pace import TimeEstimate
from rqa_console.workspace.views import ListedRun, RunState

_SIGNS = {
    "running": "▶",
    "done": "✓",
    "failed": "✗",
    "cancelled": "■",
    "interrupted": "!",
    "blocked": "!",
    "diverged": "✗",
}


NO_ANSWER = Text("(no answer)", "dim")


def status(state: str) -> Text:
    return Text(f"{_SIGNS.get(state, '·')} {state}", STATUS_STYLES.get(state, "dim"))


def bar(share: float, width: int) -> Text:
    filled = round(min(share, 1) * width)
    return Text.assemble(("━" * filled, "cyan"), ("┄" * (width - filled), "dim"))


def progress(run: RunState | None, width: int, estimate: TimeEstimate | None = None) -> Text:
    """A bar where there is room for one, and the step."""
    if not run or not run.total_steps:
        return Text(estimated_steps(estimate), "dim")
    if run.status == "done":
        return Text(steps(run) if len(steps(run)) <= width else "100%", "dim")
    count = steps(run) if len(steps(run)) <= width else f"{run.step / run.total_steps:.0%}"
    room = min(width - len(count) - 1, width - len(f"{run.total_steps:,}") * 2 - 2)
    return Text.assemble(bar(run.step / run.total_steps, room), count.rjust(width - room)) if room > 3 else Text(count)


def shortened(name: str, width: int) -> str:
    """The middle goes, since the names of a sweep differ at their ends."""
    name = one_line(name)
    if cell_len(name) <= width or width < 2:
        return name
    start = set_cell_size(name, width // 3)
    return f"{start}…{set_cell_size(name[::-1], width - width // 3 - 1)[::-1]}"


def cause(run: RunState) -> Text:
    """Why it failed, or else why its score should be doubted."""
    if run.error:
        return Text.assemble(status(run.status), f": {printable(run.error)}")
    return Text("\n".join(f"! {warning['message']}" for warning in run.warnings), "yellow")


def score(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def summary(run: ListedRun) -> Text:
    """What the run is doing, or how it ended."""
    parts = [run.error or (run.activity != "training" and run.activity) or ""]
    parts.append(halves_in_words(vars(run)))
    parts.append(f"job {placement(run)}" if run.job else "")
    if run.status == "running" and run.loss is not None:
        parts += [f"step {steps(run)}", f"{run.tokens_per_second or 0:,.0f} tokens/s"]
    if run.status == "done" and run.total_steps:
        parts.append(f"weights of step {run.kept_step:,}")
    if run.status == "done" and run.scored_on:
        parts.append(f"scored on {run.scored_on}")
    if run.status != "running" or run.seconds_left is not None:
        parts.append(timing(run))
    return Text.assemble(status(run.status), "  ", one_line(" · ".join(filter(None, parts))))
