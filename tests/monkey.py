"""Seeded random keys and resizes in the console, in bursts and slowly, while runs start and end.

python -m tests.monkey [--keys 20000] [--seed 0]

It fails if the console exits, logs an error or loses its first screen. Its workers only pretend to train.
"""

import argparse
import asyncio
import gc
import inspect
import os
import random
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from huggingface_hub import constants
from textual import events
from textual.geometry import Size
from textual.keys import key_to_character

from engine.errors import RqaError
from rqa_console.lab import Lab
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.tui.app import ConsoleApp
from rqa_console.tui.keys import KEYS
from rqa_console.tui.screens.dialogs import Prompt
from rqa_console.tui.screens.runs import RunsScreen
from tests.support.graded import graded_run
from tests.support.models import save_model
from tests.support.processes import QUICK_WORKER, kill_all

MOVES = ["up", "down", "down", "left", "right", "home", "end", "pageup", "pagedown", "tab", "shift+tab", "backspace"]
OTHERS = [*"1234qt0", "f1", "f2", "f2", "f3", "f4", "f5", "question_mark", "ctrl+p"]
CHOICES = [*(keys.partition(",")[0] for keys in KEYS.values()), *MOVES, *OTHERS, *["enter"] * 10, *["escape"] * 7]
# In a dialog these could begin a path outside the workspace.
OUTWARD = ("slash", "tilde")
SIZES = [*[(80, 24)] * 8, (160, 45), (100, 30), (150, 38), (200, 60), (40, 10), (12, 4)]
PAUSES = [*[0] * 12, 0.001, 0.01, 0.03, 0.1]


class Console(ConsoleApp):
    CSS_PATH = Path(inspect.getfile(ConsoleApp)).with_name(ConsoleApp.CSS_PATH)

    async def action_quit(self):
        """The one way out that is meant."""


@asynccontextmanager
async def offline():
    """It may start a bundled study, which must then find no model."""
    with patch.multiple(constants, HF_HUB_OFFLINE=True, HF_HUB_CACHE=os.devnull):
        yield


def keep_busy(lab, model, chance):
    """New finished runs stand in for those that the monkey deletes."""
    with suppress(RqaError):
        runs = lab.runs()
        if sum(run.name == "graded" for run in runs[-12:]) < 3:
            for seed in range(3):
                f1s = [chance.choice([0.0, 50.0, 100.0]) for _ in range(44)]
                graded_run(lab.workspace, f1s, "graded", seed=seed, lr=chance.random())
        if not any(run.active for run in runs):
            fields = {"model": [model], "train": ["demo/cooking_train"], "val": ["demo/cooking_val"], "max_steps": [30]}
            lab.sweep("finetune", fields | {"seed": list(range(chance.choice([1, 2, 4])))})


async def press_keys(root, model, keys, seed):
    """Returns how many keys each kind of screen got."""
    chance, lab, pressed = random.Random(seed), Lab(root, warn=lambda message: None), Counter()
    write_demo_data(lab.workspace.bundled_data)
    (root / "a.toml").write_text(
        f'[stages.a]\nrecipe = "finetune"\nmodel = "{model}"\ntrain = "demo/cooking_train"\nval = "demo/cooking_val"\n'
        "max_steps = 20\nseed = [1, 2]\n"
    )
    app, told = Console(root), 0
    async with offline(), app.run_test(size=SIZES[0], notifications=True) as pilot:
        while pressed.total() < keys:
            if pressed.total() % 100 < 10:
                await asyncio.to_thread(keep_busy, lab, model, random.Random(chance.random()))
            if chance.random() < 0.05:
                size = app._driver._size = Size(*chance.choice(SIZES))
                app.post_message(events.Resize(size, size))
            pause = chance.choice(PAUSES)
            burst = chance.choices(CHOICES, k=10)
            for key in burst[:1] + [key for key in burst[1:] if key not in OUTWARD]:
                if key not in OUTWARD or not isinstance(app.screen, Prompt):
                    pressed[type(app.screen).__name__] += 1
                    app._driver.send_message(events.Key(key, key_to_character(key)))
                    await asyncio.sleep(pause)
            await settled(app)
            print(f"\r{pressed.total():,} keys", end="", file=sys.stderr)
            for fault in app.faults[told:]:  # It goes on, so that one run finds them all.
                traceback.print_exception(fault)
            told = len(app.faults)
            assert app.is_running
            assert isinstance(app.screen_stack[1], RunsScreen), app.screen_stack
        await pilot.pause()
    assert not app.faults
    assert not (lab.workspace.internal / "console.log").exists()
    return pressed


async def settled(app):
    """Every key so far has been taken. A console that hangs fails here."""
    await asyncio.sleep(0.01)
    for pump in (app, app.screen, app):
        if (reached := asyncio.Event()) and pump.call_later(reached.set):
            with suppress(*[TimeoutError] * (pump is not app)):
                await asyncio.wait_for(reached.wait(), 60 if pump is app else 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--keys", 20_000), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (workspace := Path(folder, "workspace").resolve()).mkdir()
        os.chdir(workspace)
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": QUICK_WORKER, "XDG_CONFIG_HOME": folder}
        try:
            tiny = str(save_model(Path(folder, "model"), "distilbert"))
            gc.freeze()  # As in `rqa` itself, and so that torch's objects are not walked again and again.
            gc.set_threshold(50_000)
            print(dict(asyncio.run(press_keys(workspace, tiny, options.keys, options.seed)).most_common()))
        finally:
            kill_all(workspace)
