"""Time from a decision's key to the next question's screen, in documents of 30,000 words."""

import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from rqa_console import Lab
from tests.support.console import console
from tests.support.data import demo_words

DOCUMENTS = 40
WORDS = 30_000
QUESTIONS = 5
ROUNDS = 60


def write_label_set(lab: Lab) -> None:
    """Make a label set in which each of a few questions is asked of each of many long documents."""
    draw = random.Random(0)
    vocabulary = [*demo_words(), "café", "“quoted”", "end.\n"]
    folder = lab.workspace.root / "documents"
    folder.mkdir()
    for number in range(DOCUMENTS):
        (folder / f"{number}.txt").write_text(" ".join(draw.choices(vocabulary, k=WORDS)), encoding="utf-8")
    questions = [{"question": f"Question {number}?"} for number in range(QUESTIONS)]
    lab.label_set(questions, documents=folder, output=lab.workspace.root / "a-labels", held_out=100)


async def measure(lab: Lab) -> None:
    """Print how long the keys take until the screen has been rendered. The decision is flushed to the disk by then."""
    milliseconds: dict[str, list[float]] = {"the first word selected": [], "the next question": []}
    async with console(lab.workspace, (120, 40)) as user:
        await user.press("f4", "I")
        await user.see("Held out: 0 of")
        for done in range(1, ROUNDS + 1):
            for samples, key in zip(milliseconds.values(), ("right", "enter"), strict=True):
                began = time.perf_counter()
                await user.press(key)
                screen = user.screen
                samples.append(1000 * (time.perf_counter() - began))
            assert f"Held out: {done} of" in screen
    for name, samples in milliseconds.items():
        percentile_95 = statistics.quantiles(samples, n=20)[-1]
        print(f"Until {name}: median {statistics.median(samples):.0f} ms, 95th percentile {percentile_95:.0f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        write_label_set(lab)
        asyncio.run(measure(lab))


if __name__ == "__main__":
    main()
