import asyncio

from rqa_console.tui.app import ConsoleApp
from rqa_console.tui.plots import LossPlot
from rqa_console.tui.runs_table import RunsTable
from tests.support.runs import add, ended_run, queued_run, started, stepped


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


async def test_the_plots_follow_the_selected_run_live(workspace, paused):
    ended_run(workspace, "[DOC] [/x]")
    running = add(queued_run(workspace), *started(), stepped(1, 7))
    app = ConsoleApp(workspace.root)
    with running.claimed():
        async with app.run_test() as pilot:
            plot = app.screen.query_one(LossPlot)
            await eventually(lambda: plot.lines == {"loss": [(1, 7)]})
            add(running, stepped(2, 6))
            await eventually(lambda: plot.lines == {"loss": [(1, 7), (2, 6)]})
            await pilot.press("down")
            await eventually(lambda: plot.lines == {"loss": [(1, 3), (2, 2), (3, 1)]})
            assert app.screen.query_one(RunsTable).get_cell("1", "Name").plain == "[DOC] [/x]"
