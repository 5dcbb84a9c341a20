"""Make the README's picture: `python docs/screenshot.py WORKSPACE`, on one that has `datasets/` and no runs yet.

It needs rsvg-convert and the DejaVu fonts.
"""

import asyncio
import html
import re
import subprocess
import sys
from pathlib import Path

from rqa_console.lab import Lab
from rqa_console.tui.app import ConsoleApp
from rqa_console.workspace.views import Run

PICTURE = Path(__file__).with_name("console.png")
SIZE = (160, 38)
SETTINGS = {
    "model": "google/bert_uncased_L-2_H-128_A-2",
    "train": ["oodomain_train/relation_extraction"],
    "val": ["oodomain_val/relation_extraction"],
    "lr": 1e-3,
    "epochs": 10,
}


def queue_runs(lab: Lab) -> Run:
    """Returns the one to show while it trains."""
    lab.submit("finetune", name="plain", **SETTINGS)
    return [lab.submit("finetune", name=f"eda-{op}", augment=op, **SETTINGS) for op in ("rd", "rs", "ri", "sr")][-1]


async def photograph(lab: Lab, shown: Run) -> str:
    app = ConsoleApp(lab.workspace.root)
    async with app.run_test(size=SIZE) as pilot:
        while not (run := await asyncio.to_thread(lab.run, shown.id)).total_steps or run.step < 0.75 * run.total_steps:
            assert run.active, f"{run.title} is {run.status}: {run.error}"
            app.show_in_runs(shown.id)
            app.clear_notifications()
            await pilot.pause(0.5)
        return app.export_screenshot()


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


def main(workspace: str) -> None:
    lab = Lab(workspace)
    svg = asyncio.run(photograph(lab, queue_runs(lab)))
    subprocess.run(["rsvg-convert", "--output", PICTURE], input=on_grid(svg).encode(), check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
