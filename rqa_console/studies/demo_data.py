"""Generating the demo's data sets from the model-written sentence templates in `demo_passages.toml`."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from engine.data.examples import Example, Span
from engine.data.io.writing import write_squad
from rqa_console.workspace.paths import Workspace

_PASSAGE_COUNTS = {
    "history_train/voyages": 100,
    "history_train/inventions": 100,
    "history_val/voyages": 15,
    "history_val/inventions": 15,
    "cooking_train/recipes": 10,
    "cooking_val/recipes": 40,
}


@dataclass(frozen=True)
class _WorkspaceWithTemporaryData(Workspace):
    """A workspace whose demo data is in a temporary folder."""

    temporary_folder: Path

    @property
    def bundled_data(self) -> Path:
        return self.temporary_folder


@contextmanager
def with_demo_data(workspace: Workspace) -> Iterator[Workspace]:
    """Yield a view of the workspace in which the demo's data can be found, for planning the demo.

    Unless the demo has been started there, the data is temporary, since merely planning must not create a workspace.
    """
    if (workspace.bundled_data / "demo").is_dir():
        write_demo_data(workspace.bundled_data)  # Starting the demo would replace any lost file, too.
        yield workspace
        return
    with TemporaryDirectory() as folder:
        write_demo_data(Path(folder))
        yield _WorkspaceWithTemporaryData(workspace.root, Path(folder))


def write_demo_data(datasets: Path) -> None:
    """Write the demo's data sets under `datasets/demo`. Files that are already there are left alone."""
    templates = tomllib.loads((files(__package__) / "demo_passages.toml").read_text(encoding="utf-8"))
    for name, passage_count in _PASSAGE_COUNTS.items():
        path = datasets / "demo" / f"{name}.json"
        if path.exists():
            continue
        examples = []
        for index in range(passage_count):
            examples += _generate_passage_examples(templates, name, index)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_squad(path, examples)


def _generate_passage_examples(templates: dict[str, Any], name: str, index: int) -> list[Example]:
    """Make up passage number `index` of the data set `name`, and return one example for each fact that it states."""
    random = Random(f"{name} {index}")
    folder, dataset = name.split("/")
    facts = templates["facts"][dataset]
    passage = ""
    questions_by_answer: dict[str, tuple[str, Span]] = {}
    for fact in random.sample(facts, len(facts)):
        # Validation and training passages take their answers from different halves of each word list.
        words = templates["words"][fact["kind"]]
        middle = len(words) // 2
        words = words[middle:] if folder.endswith("val") else words[:middle]
        answer = random.choice([word for word in words if word not in questions_by_answer])

        before, after = random.choice(fact["told"]).split("{}")  # A sentence, with `{}` where the answer goes.
        start = len(passage) + len(before)
        question = random.choice(fact["asked"])
        questions_by_answer[answer] = (question, Span(start, start + len(answer)))
        passage += f"{before}{answer}{after} "

    examples = []
    for number, (answer, (question, span)) in enumerate(questions_by_answer.items()):
        examples.append(Example(f"{folder}-{dataset}-{index}-{number}", question, passage.rstrip(), (answer,), (span,)))
    return examples
