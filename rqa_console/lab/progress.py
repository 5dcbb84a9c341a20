"""Progress bars for Python code that waits, which work in a notebook as in a terminal."""

from collections.abc import Callable, Iterator
from typing import Any

from engine.events import Ended, Evaluated, Event, Prepared, Progress, Queued, Stepped
from rqa_console.reports.render.text import one_line
from rqa_console.workspace.views import Run

_FORMAT = "{desc}{postfix}  {bar:20} {n_fmt}/{total_fmt}"


def shown_as_bars(events: Iterator[tuple[int, Event]], run_of: Callable[[int], Run]) -> Iterator[tuple[int, Event]]:
    from tqdm import tqdm

    bars: dict[int, Any] = {}
    try:
        for run_id, event in events:
            if run_id not in bars and not isinstance(event, Queued):
                run = run_of(run_id)
                bars[run_id] = tqdm(
                    desc=one_line(run.title), total=run.total_steps, bar_format=_FORMAT, mininterval=0.5
                )
            if (bar := bars.get(run_id)) is not None:
                _advance(bar, event)
            yield run_id, event
    finally:
        for bar in bars.values():
            bar.close()


def _advance(bar: Any, event: Event) -> None:
    match event:
        case Prepared(total_steps):
            bar.total = total_steps
        case Progress(task, 0):
            bar.set_postfix_str(one_line(task), refresh=False)
        case Evaluated(_, [pooled, *_]):
            bar.set_postfix_str(f"val F1 {pooled['f1']:.2f}", refresh=False)
        case Ended(status, error):
            bar.set_postfix_str(one_line(f"{status} {error or ''}"), refresh=False)
            bar.close()
    bar.update(event.step - bar.n if isinstance(event, Stepped) else 0)
