"""Make the README's animation: `python docs/journey.py`.

The script writes the demo's data as a CSV file, and drives the real console on it. It needs rsvg-convert and the DejaVu
fonts.
"""

import asyncio
import csv
import html
import io
import os
import re
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from textual.pilot import Pilot

from engine.data.io.formats import read_dataset
from rqa_console.cli.main import describe_command
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.tui.app import ConsoleApp

ANIMATION = Path(__file__).resolve().with_name("journey.gif")
SIZE = (112, 34)
SVG_TEXT = re.compile(r'<text class="([^"]+)" x="([\d.]+)" y="([\d.]+)" textLength="([\d.]+)"[^>]*>([^<]*)</text>')

Frame = tuple[str, float]
"""A screenshot as SVG, and the seconds for which it is shown."""


class Film:
    """Presses keys in the console, and collects screenshots as the frames of an animation."""

    def __init__(self, pilot: Pilot[None]) -> None:
        self.pilot = pilot
        self.frames: list[Frame] = []

    @property
    def screen(self) -> str:
        return "\n".join(strip.text for strip in self.pilot.app.screen._compositor.render_strips())

    async def scene(self, *keys: str, until: str, seconds: float = 2) -> None:
        """Press keys, wait for the text `until`, and record a frame that lasts `seconds`. 0 records none."""
        await self.pilot.press(*keys)
        async with asyncio.timeout(200):
            while until not in self.screen:
                await asyncio.sleep(0.2)
        await asyncio.sleep(1)
        if seconds:
            self.frames.append((self.pilot.app.export_screenshot(), seconds))

    async def fill(self, field: str, text: str) -> None:
        """Find a field of the form, and type a text into it."""
        await self.scene("ctrl+f", *field, "enter", *text, until=text, seconds=0)


async def record_journey(workspace: Path) -> list[Frame]:
    """Go from a CSV file to a comparison of two methods over three seeds, their answers and a model."""
    async with ConsoleApp(workspace, describe_command).run_test(size=SIZE) as pilot:
        film = Film(pilot)
        await film.scene(until="no runs", seconds=1.5)
        await film.scene("f4", until="mine.csv", seconds=1)
        await film.scene("enter", until="passages")
        await film.scene("n", until="New run", seconds=0)
        fields = {"model": "google/bert_uncased_L-2_H-128_A-2", "lr": "5e-4", "epochs": "5", "augment": "none, rd"}
        for field, text in fields.items():
            await film.fill(field, text)
        await film.scene(until="About ", seconds=3.5)
        await film.scene("ctrl+r", until="tokens/s", seconds=0)
        await film.scene("enter", until="Overview", seconds=0)
        while "✓ done" not in film.screen:
            await film.scene(until="Overview", seconds=0.5)
            await asyncio.sleep(1)
        await film.scene("escape", until="Status", seconds=0)
        while "queue empty" not in film.screen:
            await asyncio.sleep(1)
        await film.scene("home", "c", until="95% interval", seconds=3.5)
        await film.scene("E", until="this many seeds", seconds=0)
        await film.scene("enter", until="Adding seeds needs", seconds=3)
        await film.scene("y", until="Compare 6 runs", seconds=0)
        while "Waiting for" in film.screen:
            await asyncio.sleep(1)
        await film.scene(until="(runs ", seconds=4)
        await film.scene("a", until="gold", seconds=3)
        await film.scene("escape", "o", "e", until="rqa export", seconds=2)
        await film.scene("ctrl+r", until="✓ done", seconds=3)
        return film.frames


def align_characters(svg: str) -> str:
    """Give each character of a screenshot its own x, because rsvg ignores the attribute `textLength`."""

    def split_into_characters(match: re.Match[str]) -> str:
        css_class, left, y, width, escaped_text = match.groups()
        text = html.unescape(escaped_text)
        elements = []
        for index, character in enumerate(text):
            x = float(left) + float(width) * index / len(text)
            elements.append(f'<text class="{css_class}" x="{x:.1f}" y="{y}">{html.escape(character)}</text>')
        return "".join(elements)

    return SVG_TEXT.sub(split_into_characters, svg)


def rasterize(svg: str) -> Image.Image:
    """Turn a screenshot into an image with few enough colours for a GIF."""
    svg = align_characters(svg).replace("Fira Code", "DejaVu Sans Mono")
    command = ["rsvg-convert", "--zoom", "0.75", "--background-color", "#292929"]
    png = subprocess.run(command, input=svg.encode(), check=True, capture_output=True).stdout
    return Image.open(io.BytesIO(png)).convert("RGB").quantize(96, Image.Quantize.FASTOCTREE)


def write_csv(files: list[Path], output: Path) -> None:
    """Write each example's question, passage and first answer as a row."""
    with output.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["question", "context", "answer"])
        for data_file in files:
            for example in read_dataset(data_file).examples:
                writer.writerow([example.question, example.passage, example.answers[0]])


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        workspace = Path(home, "experiments")
        workspace.mkdir()
        write_demo_data(Path(home))
        write_csv(sorted(Path(home, "demo").glob("*/*.json")), workspace / "mine.csv")
        # With the workspace under HOME, the title bar says ~/experiments. Models still come from the real cache.
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
        os.environ["HOME"] = home
        os.chdir(workspace)
        frames = asyncio.run(record_journey(workspace))
    images = [rasterize(svg) for svg, _ in frames]
    milliseconds = [1000 * seconds for _, seconds in frames]
    images[0].save(ANIMATION, save_all=True, append_images=images[1:], duration=milliseconds, loop=0)


if __name__ == "__main__":
    main()
