"""Progress in a pipe and in a notebook. `cli/test_terminal.py` covers a terminal."""

import nbformat
import pytest
from nbclient import NotebookClient

from rqa_console.progress import TaskProgress

NOTEBOOK_CELL = """
import time
from rqa_console.progress import TaskProgress

with TaskProgress() as progress:
    progress.start_task("fetching")(1, 4)
    time.sleep(2)
"""


def test_a_pipe_gets_a_line_when_a_task_starts_and_not_one_for_each_update(capsys):
    with TaskProgress() as progress:
        on_progress = progress.start_task("fetching")
        for done in range(1, 5):
            on_progress(done, 4)
        progress.start_task("of unknown size")(7, 0)
    assert capsys.readouterr().err == "fetching: 25%\nof unknown size\n"


@pytest.mark.slow
def test_a_notebook_gets_one_output_that_is_redrawn_and_then_erased():
    frames = []

    class RecordingClient(NotebookClient):
        def process_message(self, message, cell, cell_index):
            if message["msg_type"] == "update_display_data":
                frames.append(message["content"]["data"]["text/plain"])
            return super().process_message(message, cell, cell_index)

    cell = nbformat.v4.new_code_cell(NOTEBOOK_CELL)
    notebook = RecordingClient(nbformat.v4.new_notebook(cells=[cell]), timeout=120).execute()
    assert any("fetching" in frame and "25%" in frame for frame in frames)
    (output,) = notebook.cells[0].outputs
    assert output["data"] == {"text/plain": ""}
