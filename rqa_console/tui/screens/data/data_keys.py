"""The keys that start a tool on some data, which the list of files and the screen of open data share."""

from collections.abc import Sequence

from textual.binding import BindingType

from rqa_console.lab.drafts import join_list
from rqa_console.tui.keys import bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.data.preparing import base_name

DATA_TOOL_KEYS: list[BindingType] = [
    bind("Label answers", "Label these questions, or questions about a folder of documents"),
    bind("Predict", "Answer these questions with a model, and write the predictions"),
    bind("Score", "Score another system's predictions against this data"),
    bind("Generate", "Have a model write questions for these passages"),
    bind("Augment", "Write this data with edited copies of its passages"),
]


class DataTools(LabScreen):
    """The actions of `DATA_TOOL_KEYS`."""

    def selected_paths(self) -> Sequence[str]:
        """The files and folders that the keys act on."""
        raise NotImplementedError

    def _open_tool(self, command: str, output_ending: str = "") -> None:
        """Open a command's form on the selected data. Its output is named after the data, with `output_ending`."""
        paths = self.selected_paths()
        texts = {"data": join_list(paths)}
        if paths and output_ending:
            texts["output"] = base_name(paths) + output_ending
        self.app.open_tool(command, texts)

    def action_label_answers(self) -> None:
        from rqa_console.tui.screens.labelling.opening import label_data

        label_data(self, self.selected_paths())

    def action_predict(self) -> None:
        self._open_tool("predict", "-predictions.jsonl")

    def action_score(self) -> None:
        self._open_tool("score")

    def action_generate(self) -> None:
        self._open_tool("data generate", "-generated.json")

    def action_augment(self) -> None:
        self._open_tool("data augment", "-augmented.json")
