"""Writing the demo's model-written data into a workspace, from the bundled wordings."""

import tomllib
from importlib.resources import files
from pathlib import Path
from random import Random
from typing import Any

from engine.data.examples import Example, Span
from engine.data.io.writing import write_squad

_PASSAGES = {
    "history_train/voyages": 100,
    "history_train/inventions": 100,
    "history_val/voyages": 15,
    "history_val/inventions": 15,
    "cooking_train/recipes": 10,
    "cooking_val/recipes": 40,
}


def write_demo_data(datasets: Path) -> None:
    """Files that are already under `datasets/demo` are left alone."""
    wordings = tomllib.loads((files(__package__) / "demo_passages.toml").read_text(encoding="utf-8"))
    for name, count in _PASSAGES.items():
        path = datasets / "demo" / f"{name}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_squad(path, [example for index in range(count) for example in _examples(wordings, name, index)])


def _examples(wordings: dict[str, Any], name: str, index: int) -> list[Example]:
    random = Random(f"{name} {index}")
    folder, dataset = name.split("/")
    facts = wordings["facts"][dataset]
    passage = ""
    asked: dict[str, tuple[str, Span]] = {}
    for fact in random.sample(facts, len(facts)):
        words = wordings["words"][fact["kind"]]
        half = words[len(words) // 2 :] if folder.endswith("val") else words[: len(words) // 2]
        answer = random.choice([word for word in half if word not in asked])
        before, after = random.choice(fact["told"]).split("{}")
        start = len(passage) + len(before)
        asked[answer] = random.choice(fact["asked"]), Span(start, start + len(answer))
        passage += f"{before}{answer}{after} "
    return [
        Example(f"{folder}-{dataset}-{index}-{number}", question, passage.rstrip(), (answer,), (span,))
        for number, (answer, (question, span)) in enumerate(asked.items())
    ]
