"""Saving a figure as a PNG, SVG or PDF file."""

from pathlib import Path

from engine.errors import InputError
from engine.files import atomic_write, prepare_output_file
from rqa_console.reports.figure import Figure
from rqa_console.reports.render.exports import FIGURE_SUFFIXES


def save_figure(figure: Figure, path: Path) -> None:
    """Write the figure to `path`, in the format that the path's suffix names."""
    suffix = path.suffix.lower()
    if suffix not in FIGURE_SUFFIXES:
        suffixes = ", ".join(FIGURE_SUFFIXES)
        raise InputError(f"Cannot tell the image format of {path} from its name. End it in one of: {suffixes}.")
    with atomic_write(prepare_output_file(path)) as temporary_path:
        temporary_path.write_bytes(figure.to_image(suffix.removeprefix(".")))
