"""The columns of the table of runs."""

from collections.abc import Callable, Container
from dataclasses import replace
from operator import attrgetter

from rich.text import Text

from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import placement, timing, warning_kinds
from rqa_console.tui.arranging import Arrangement, Placed
from rqa_console.tui.widgets import cells
from rqa_console.tui.widgets.listing import ListColumn
from rqa_console.workspace.views import ListedRun, Snapshot

MARK = "◆"


def run_columns(snapshot: Snapshot, marked: Container[int], arrangement: Arrangement) -> list[ListColumn[Placed]]:
    runs, estimates = snapshot.runs, snapshot.forecast.queued

    def column(title: str, width: int, cell: Callable[[ListedRun], Text | str], **more: int) -> ListColumn[Placed]:
        right = bool(more.pop("right", False))
        return ListColumn(title, width, lambda row, _: cell(runs[row.id]), right, **more)

    def name(row: Placed, width: int) -> Text:
        shortened = cells.shortened(runs[row.id].name, width - len(row.branch))
        return Text.assemble((row.branch, "dim"), (shortened, "bold" * (row.id in marked)))

    def number(run: ListedRun) -> Text:
        return Text.assemble((MARK * (run.id in marked), "bold yellow"), str(run.id))

    def speed(run: ListedRun) -> str:
        return f"{run.tokens_per_second:,.0f}" if run.tokens_per_second else ""

    def remark(run: ListedRun) -> Text:
        return Text(one_line(run.error or run.activity or run.note), "dim")

    warned = any(run.warnings for run in runs.values())  # In a narrow terminal, warnings take these columns' room.
    columns = [
        column("Id", max(3, len(str(max(runs, default=0))) + 1), number, right=True),
        ListColumn("Name", 16, name, widest=56, wanted=34),
        column("Recipe", 8, lambda run: run.recipe, rank=1),
        column("From", 5, lambda run: ",".join(map(str, run.parents)), right=True, rank=2),
        column(
            "Status",
            2 + max(map(len, {"running", *(run.status for run in runs.values())})),
            lambda run: cells.status(run.status),
        ),
        ListColumn(
            "Progress",
            9,
            lambda row, width: cells.progress(runs[row.id], width, estimates.get(row.id)),
            right=True,
            widest=22,
        ),
        column("Time", 11, lambda run: timing(run, estimates.get(run.id)), right=True, rank=warned),
        column("F1", 6, lambda run: cells.score(run.f1), right=True),
        column("EM", 6, lambda run: cells.score(run.em), right=True, rank=warned),
        column("Warnings", 9, lambda run: Text(warning_kinds([run]), "yellow"), widest=24),
        column("Job", 12, lambda run: one_line(placement(run)), widest=28, rank=2),
        column("Scored on", 14, lambda run: ", ".join(run.scored_on), widest=32, rank=3),
        column("Loss", 6, lambda run: "" if run.loss is None else f"{run.loss:.3f}", right=True, rank=4),
        column("Tokens/s", 9, speed, right=True, rank=5),
        column("Study", 8, lambda run: run.study or "", rank=5),
        column("Tags", 10, lambda run: ", ".join(run.tags), rank=4),
        column("Note", 24, remark, widest=120, rank=6),
    ]
    optional = {"From": "parents", "Study": "study", "Tags": "tags", "Job": "job", "Warnings": "warnings"}
    unused = [title for title, field in optional.items() if not any(map(attrgetter(field), runs.values()))]
    columns = [column for column in columns if column.title not in unused]
    sign = "↑" if arrangement.reverse else "↓"
    return [replace(c, title=c.title + sign) if c.title == arrangement.order else c for c in columns]
