"""Every key of the console. A key has one meaning, on whatever screen it works."""

from textual.binding import Binding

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
    "Group": "g",
    "Hold out": "H",
    "Edits": "i",
    "Log scale": "l",
    "Label": "L",
    "Metrics": "m",
    "Map columns": "M",
    "New run": "n",
    "Open run": "o",
    "Pivot": "p",
    "Probe": "P",
    "Run/resume": "r",
    "Reference": "R",
    "Sort": "s",
    "Search": "S",
    "Decoder": "u",
    "Disagree": "v",
    "Val/test": "V",
    "Wrong": "w",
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
    "Launch": "ctrl+r",
    "Presets": "ctrl+t",
    "Command": "ctrl+y",
    "Reset": "ctrl+n",
    "Find field": "ctrl+f",
    "Choose runs": "ctrl+o",
    "Pick question": "ctrl+g",
}


def key(meaning: str, tooltip: str, action: str = "", show: bool = True) -> Binding:
    """Its action is named after its meaning, unless one is given. `show` puts it in the footer; help lists all."""
    action = action or "".join(letter if letter.isalpha() else "_" for letter in meaning.lower().replace("-", ""))
    return Binding(KEYS[meaning], action, meaning, show, "spc" if meaning == "Mark" else None, tooltip=tooltip)


def pane_keys(*names: str) -> list[Binding]:
    return [
        Binding(str(number), f"pane({number})", f"Pane {number}", show=False, tooltip=f"Show the pane {name}")
        for number, name in enumerate(names, 1)
    ]


BACK = key("Back", "Go back", "app.back")
ZOOM = key("Zoom", "Let the current pane fill the screen, or share it again")
