"""Every key of the console. A key has one meaning, on whatever screen it works."""

import re

from textual.binding import Binding

# The keys for each label, in Textual's notation.
KEYS = {
    "Open": "enter",
    "Back": "escape",
    "Answers": "a",
    "Ask": "A",
    "By data set": "b",
    "By metric": "B",
    "Compare": "c",
    "Calibrate": "C",
    "Delete": "d,delete",
    "Demo": "D",
    "Export": "e",
    "Seeds": "E",
    "Fine-tune": "f",
    "Fetch": "F",
    "Group": "g",
    "Generate": "G",
    "Pause": "h",
    "Hold out": "H",
    "Edits": "i",
    "Later": "J",
    "Earlier": "K",
    "Log scale": "l",
    "Label": "L",
    "Metrics": "m",
    "Map columns": "M",
    "New run": "n",
    "Notices": "N",
    "Open run": "o",
    "Score": "O",
    "Pivot": "p",
    "Probe": "P",
    "Queue": "Q",
    "Run/resume": "r",
    "Reference": "R",
    "Sort": "s",
    "Search": "S",
    "Cascade": "t",
    "First": "T",
    "Decoder": "u",
    "Augment": "U",
    "Disagree": "v",
    "Val/test": "V",
    "Wrong": "w",
    "Predict": "W",
    "Cancel": "x",
    "Clone": "y",
    "Zoom": "z",
    "Mark": "space",
    "Mark all": "asterisk",
    "Filter": "slash",
    "Columns": "comma",
    "Smooth": "tilde",
    "Other file": "plus",
    "Next": "right_square_bracket",
    "Previous": "left_square_bracket",
    "Next seed": "greater_than_sign",
    "Label answers": "I",
    "Other labels": "equals_sign",
    "No answer": "minus",
    "Skip": "X",
    "Undo": "backspace",
    "Start left": "left_parenthesis",
    "Start right": "right_parenthesis",
    "To full stop": "full_stop",
    "Add question": "ctrl+e",
    "Launch": "ctrl+r",
    "Presets": "ctrl+t",
    "Command": "ctrl+y",
    "Reset": "ctrl+n",
    "Find field": "ctrl+f",
    "Choose runs": "ctrl+o",
    "Pick question": "ctrl+g",
    # The labelling screen has no list to open, mark or filter, and gives those keys the nearest meaning.
    "Save": "enter",
    "Find text": "slash",
    "Add span": "space",
}


def bind(label: str, tooltip: str, action: str = "", show: bool = True) -> Binding:
    """Bind the key that `KEYS` gives for a label. `show` puts it in the footer, and the help lists it either way.

    The default action is named after the label: `action_finetune` for "Fine-tune", `action_val_test` for "Val/test".
    """
    if not action:
        action = re.sub("[^a-z]", "_", label.lower().replace("-", ""))
    key_display = "spc" if KEYS[label] == "space" else None  # "space" is too long for the footer.
    return Binding(KEYS[label], action, label, show, key_display, tooltip=tooltip)


def bind_panes(*titles: str) -> list[Binding]:
    """Bind the keys 1, 2 and so on to a screen's panes."""
    return [
        Binding(str(number), f"pane({number})", f"Pane {number}", show=False, tooltip=f"Show the {title} pane")
        for number, title in enumerate(titles, 1)
    ]


def bind_cursor(tooltip: str) -> list[Binding]:
    """Bind the left and right arrows to `action_cursor`, which gets -1 or 1."""
    return [
        Binding("left", "cursor(-1)", "Cursor", key_display="←→", tooltip=tooltip),
        Binding("right", "cursor(1)", show=False),
    ]


BACK = bind("Back", "Clear the filter or, if there is none, go back to the previous screen")
ZOOM = bind("Zoom", "Enlarge the current pane to fill the screen, or restore it")
