"""Make the README's animation: `python docs/journey.py DATA`, such as datasets/oodomain_more/relation_extraction.

It writes the data as a CSV file, and drives the real console from there. It needs rsvg-convert and the DejaVu fonts.
"""

import asyncio
import csv
import html
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from textual.pilot import Pilot

from engine.data.io.formats import read_dataset
from rqa_console.tui.app import ConsoleApp

ANIMATION = Path(__file__).resolve().with_name("journey.gif")
SIZE = (104, 30)


class Film:
    def __init__(self, pilot: Pilot[None]) -> None:
        self.pilot, self.frames = pilot, list[tuple[str, float]]()

    @property
    def screen(self) -> str:
        return "\n".join(strip.text for strip in self.pilot.app.screen._compositor.render_strips())

    async def scene(self, *keys: str, until: str, seconds: float = 2) -> None:
        await self.pilot.press(*keys)
        async with asyncio.timeout(600):
            while until not in self.screen:
                await asyncio.sleep(0.2)
        await asyncio.sleep(1)
        if seconds:
            self.frames.append((self.pilot.app.export_screenshot(), seconds))

    async def fill(self, field: str, text: str) -> None:
        await self.scene("ctrl+f", *field, "enter", *text, until=text, seconds=0)


async def journey(workspace: Path) -> list[tuple[str, float]]:
    async with ConsoleApp(workspace).run_test(size=SIZE) as pilot:
        film = Film(pilot)
        await film.scene(until="no runs", seconds=1.5)
        await film.scene("f4", until="mine.csv", seconds=1)
        await film.scene("enter", until="passages")
        await film.scene("H", until="Shares", seconds=1.5)
        await film.scene("enter", until="mine-split/test", seconds=0)
        await film.scene("n", until="New run", seconds=0)
        fields = {"model": "google/bert_uncased_L-2_H-128_A-2", "lr": "3e-4", "epochs": "3", "augment": "none, rd"}
        for field, text in fields.items():
            await film.fill(field, text)
        await film.scene(until="steps in all", seconds=3.5)
        await film.scene("ctrl+r", until="best step", seconds=0)
        while "2/2" not in film.screen:
            await film.scene(until="Runs", seconds=0.35)
            await asyncio.sleep(4)
        await film.scene("home", "c", until="95% interval", seconds=3.5)
        await film.scene("E", until="this many seeds", seconds=0)
        await film.scene("enter", until="The missing seeds", seconds=3)
        await film.scene("y", until="Compare 6 runs", seconds=0)
        while "Left out, as" in film.screen:
            await asyncio.sleep(1)
        await film.scene(until="and the seeds", seconds=4)
        await film.scene("a", until="gold", seconds=3)
        await film.scene("A", until="%  ", seconds=0)
        await film.scene(until="Ask", seconds=3)
        return film.frames


def on_grid(svg: str) -> str:
    """rsvg ignores `textLength`, so each character is given its own place."""

    def spread(text: re.Match[str]) -> str:
        style, left, y, width, characters = *text.group(1, 2, 3, 4), html.unescape(text[5])
        return "".join(
            f'<text class="{style}" x="{float(left) + float(width) * place / len(characters):.1f}" y="{y}">'
            f"{html.escape(character)}</text>"
            for place, character in enumerate(characters)
        )

    pattern = r'<text class="([^"]+)" x="([\d.]+)" y="([\d.]+)" textLength="([\d.]+)"[^>]*>([^<]*)</text>'
    return re.sub(pattern, spread, svg).replace("Fira Code", "DejaVu Sans Mono")


def picture(svg: str) -> Image.Image:
    command = ["rsvg-convert", "--zoom", "0.75", "--background-color", "#292929"]
    png = subprocess.run(command, input=on_grid(svg).encode(), check=True, capture_output=True).stdout
    return Image.open(io.BytesIO(png)).convert("RGB").quantize(96, Image.Quantize.FASTOCTREE)


def main(data: str) -> None:
    examples = read_dataset(Path(data), "mine").examples
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"], cache = folder, Path.home() / ".cache" / "huggingface"  # So that the title bar says ~/.
        os.environ.setdefault("HF_HOME", str(cache))
        (workspace := Path(folder, "experiments")).mkdir()
        with (workspace / "mine.csv").open("w", newline="") as file:
            rows = ((example.question, example.passage, example.answers[0]) for example in examples)
            csv.writer(file).writerows([("question", "context", "answer"), *rows])
        frames = asyncio.run(journey(workspace))
    first, *others = (picture(svg) for svg, _ in frames)
    first.save(ANIMATION, save_all=True, append_images=others, duration=[1000 * s for _, s in frames], loop=0)


if __name__ == "__main__":
    main(*sys.argv[1:])
