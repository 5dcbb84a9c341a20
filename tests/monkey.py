"""A monkey test: seeded random keys and resizes in the console, fast and slow, while runs start and end.

python -m tests.monkey [--keys 20000] [--seed 0]

The test fails if the console exits, logs an error or loses its first screen. The workers only pretend to train.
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
from rqa_console.cli.main import describe_command
from rqa_console.lab import Lab
from rqa_console.lab.commands import Command
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.tui.app import ConsoleApp
from rqa_console.tui.keys import KEYS
from rqa_console.tui.screens.dialogs import Prompt
from rqa_console.tui.screens.runs import RunsScreen
from rqa_console.tui.screens.tools.command_form import CommandFormScreen
from tests.support.graded import graded_run
from tests.support.models import save_model
from tests.support.processes import QUICK_WORKER, kill_all

MOVES = ["up", "down", "down", "left", "right", "home", "end", "pageup", "pagedown", "tab", "shift+tab", "backspace"]
GLOBAL_KEYS = [*"1234qt0", "f1", "f2", "f2", "f3", "f4", "f5", "f6", "question_mark", "ctrl+p"]
SCREEN_KEYS = [keys.partition(",")[0] for keys in KEYS.values()]
# In these lists, a value that is repeated is drawn more often.
KEY_CHOICES = [*SCREEN_KEYS, *MOVES, *GLOBAL_KEYS, *["enter"] * 10, *["escape"] * 7]
SIZES = [*[(80, 24)] * 8, (160, 45), (100, 30), (150, 38), (200, 60), (40, 10), (12, 4)]
PAUSES = [*[0] * 12, 0.001, 0.01, 0.03, 0.1]
# In a dialog or a tool's form, these keys could begin a path outside the workspace.
PATH_KEYS = ("slash", "tilde")
TOOLS_THAT_DOWNLOAD_OR_SEND = ("data fetch", "data augment", "sync mlflow", "doctor")
KEYS_PER_BURST = 10
KEYS_BETWEEN_NEW_RUNS = 100
RESIZE_PROBABILITY = 0.05


class UnquittableApp(ConsoleApp):
    """The console with its quit key disabled, so that any exit is a bug."""

    CSS_PATH = Path(inspect.getfile(ConsoleApp)).with_name(ConsoleApp.CSS_PATH)

    async def action_quit(self):
        pass


def words_that_stay_local(command, texts, real_words=Command.words):
    """A tool's command line or, for one that may use the network, the line that prints its help."""
    if command.name in TOOLS_THAT_DOWNLOAD_OR_SEND:
        return [*command.name.split(), "--help"]
    return real_words(command, texts)


@asynccontextmanager
async def offline():
    """Keep the console, and the commands that it starts, from reaching any other host or any real model.

    The monkey may start a bundled study, fetch the benchmark, or sync to whatever address it has typed.
    """
    with (
        patch.multiple(constants, HF_HUB_OFFLINE=True, HF_HUB_CACHE=os.devnull),
        patch.dict(os.environ, HF_HUB_OFFLINE="1", HF_HUB_CACHE=os.devnull),
        patch.object(Command, "words", words_that_stay_local),
    ):
        yield


def write_study_and_data(lab, model):
    """Give the monkey a small study and some data to find."""
    write_demo_data(lab.workspace.bundled_data)
    (lab.workspace.root / "a.toml").write_text(
        f'[stages.a]\nrecipe = "finetune"\nmodel = "{model}"\ntrain = "demo/cooking_train"\nval = "demo/cooking_val"\n'
        "max_steps = 20\nseed = [1, 2]\n"
    )


def add_runs(lab, model, rng):
    """Replace the finished runs that the monkey has deleted, and queue a sweep if nothing is running."""
    with suppress(RqaError):
        runs = lab.runs()
        recent_graded_runs = sum(run.name == "graded" for run in runs[-12:])
        if recent_graded_runs < 3:
            for seed in range(3):
                f1s = [rng.choice([0.0, 50.0, 100.0]) for _ in range(44)]
                graded_run(lab.workspace, f1s, "graded", seed=seed, lr=rng.random())
        if not any(run.active for run in runs):
            fields = {"model": [model], "train": ["demo/cooking_train"], "val": ["demo/cooking_val"], "max_steps": [30]}
            seeds = list(range(rng.choice([1, 2, 4])))
            lab.sweep("finetune", fields | {"seed": seeds})


async def press_keys(root, model, keys, seed):
    """Press at least `keys` random keys, and return how many each kind of screen got."""
    rng = random.Random(seed)
    lab = Lab(root, warn=lambda message: None)
    write_study_and_data(lab, model)
    app = UnquittableApp(root, describe_command)
    keys_by_screen = Counter()
    bugs_printed = 0
    async with offline(), app.run_test(size=SIZES[0], notifications=True) as pilot:
        while keys_by_screen.total() < keys:
            if keys_by_screen.total() % KEYS_BETWEEN_NEW_RUNS < KEYS_PER_BURST:
                await asyncio.to_thread(add_runs, lab, model, random.Random(rng.random()))
            if rng.random() < RESIZE_PROBABILITY:
                resize(app, Size(*rng.choice(SIZES)))
            await press_burst(app, rng, keys_by_screen)
            await wait_until_idle(app)

            print(f"\r{keys_by_screen.total():,} keys", end="", file=sys.stderr)
            for bug in app.reported_bugs[bugs_printed:]:  # The test continues, so that one run finds every bug.
                traceback.print_exception(bug)
            bugs_printed = len(app.reported_bugs)
            assert app.is_running
            assert isinstance(app.get_screen_stack("runs")[1], RunsScreen), app.screen_stack
        await pilot.pause()
    assert not app.reported_bugs
    assert not (lab.workspace.internal / "console.log").exists()
    return keys_by_screen


def resize(app, size):
    app._driver._size = size
    app.post_message(events.Resize(size, size))


async def press_burst(app, rng, keys_by_screen):
    """Send a few random keys without waiting for their effects, and count them in `keys_by_screen`."""
    pause = rng.choice(PAUSES)
    for index, key in enumerate(rng.choices(KEY_CHOICES, k=KEYS_PER_BURST)):
        # Only at the start of a burst is it known which screen will get the key.
        may_reach_a_prompt = index > 0 or isinstance(app.screen, Prompt | CommandFormScreen)
        if key in PATH_KEYS and may_reach_a_prompt:
            continue
        keys_by_screen[type(app.screen).__name__] += 1
        app._driver.send_message(events.Key(key, key_to_character(key)))
        await asyncio.sleep(pause)


async def wait_until_idle(app):
    """Wait until the console has handled every key so far. A console that hangs fails here."""
    await asyncio.sleep(0.01)
    async with asyncio.timeout(120):
        while not app.key_queue.is_idle:
            await asyncio.sleep(0.01)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        workspace = Path(folder, "workspace").resolve()
        workspace.mkdir()
        os.chdir(workspace)
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": QUICK_WORKER, "XDG_CONFIG_HOME": folder}
        try:
            model = str(save_model(Path(folder, "model"), "distilbert"))
            gc.freeze()  # As in `rqa` itself, and so that torch's objects are not walked again and again.
            gc.set_threshold(50_000)
            keys_by_screen = asyncio.run(press_keys(workspace, model, options.keys, options.seed))
            print(dict(keys_by_screen.most_common()))
        finally:
            kill_all(workspace)


if __name__ == "__main__":
    main()
