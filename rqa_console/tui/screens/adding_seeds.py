"""The dialogs that train more seeds of the methods in a comparison."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.lab.seeding import describe_seed_plan
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.screens.dialogs import Confirm, Prompt, PromptField
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.analysis.missing_seeds import SeedPlan

_ABOUT = (
    "Each trained method gets this many seeds in all. Decide on the number now: "
    "if you keep adding seeds until a gain shows, you will find one in noise."
)


def ask_to_add_seeds(app: LabApp, run_ids: Sequence[int], on_queued: Callable[[list[Run]], object]) -> None:
    """Ask how many seeds each method should have, say what that costs, and queue the missing ones if the user agrees.

    `on_queued` gets all the runs to compare, old and new.
    """

    def plan_seeds(typed: dict[str, str]) -> "SeedPlan":
        if not typed["Seeds"].strip().isdecimal():
            raise InputError("Seeds must be a whole number, such as 3.")
        return app.lab.plan_seeds(*run_ids, seeds=int(typed["Seeds"]))

    def confirm_and_queue(plan: "SeedPlan") -> None:
        queue = partial(app.run_change, partial(app.lab.add_seeds, plan), on_queued)
        if plan.repeats:
            Confirm("Add seeds", describe_seed_plan(plan), "Queue them", "Do nothing").ask(app, lambda _: queue())
        else:  # The runs for all the seeds exist already, so nothing is spent.
            queue()

    Prompt("Add seeds", [PromptField("Seeds", "3")], plan_seeds, _ABOUT).ask(app, confirm_and_queue)
