"""How often the top windows hold the answer. This needs a model's tokenizer, and does not run the model."""

from pathlib import Path
from statistics import fmean

from transformers import AutoTokenizer

from engine.data.cutting import WindowCutter
from engine.data.io.formats import read_dataset
from engine.data.profile import DataProfile
from engine.data.windows import Windows
from engine.model.source import find_model
from engine.retrieval.top_windows import PassageCollection, keep_top_windows
from engine.spec import parse_reader_spec
from engine.spec.auto_settings import Evidence, choose_settings

COUNTS = (1, 2, 4, 8, 16, 32)


def measure(data: Path, model: str, limit: int | None) -> None:
    """Print the retrieval recall for each number of windows, with the window settings that `rqa run eval` chooses."""
    dataset = read_dataset(data)
    spec = parse_reader_spec({"recipe": "eval", "model": model})
    choices = choose_settings(spec, Evidence(scored=DataProfile.of(dataset)))
    max_length, overlap = choices["max_length"].value, choices["overlap"].value
    has_parts = choices["answers"].value == "all"
    tokenizer = AutoTokenizer.from_pretrained(find_model(model).folder).backend_tokenizer
    cutter = WindowCutter(tokenizer, max_length, overlap)

    examples = [example for example in dataset.limited(limit).examples if example.answers]
    windows = cutter.cut(examples)
    collection = PassageCollection(dataset.examples, None)
    print(f"{len(examples):,} answerable questions with {len(windows) / len(examples):.0f} windows each, ", end="")
    print(f"of {max_length} tokens with {overlap} shared.")
    print("| Windows read | Own document | Whole collection |\n|--:|--:|--:|")
    for count in COUNTS:
        own = keep_top_windows(windows, count, has_parts, lambda done, total: None)
        whole = collection.top_windows(examples, cutter, count, has_parts, "")
        print(f"| {count} | {_recall(own):.1f} | {_recall(whole):.1f} |", flush=True)


def _recall(windows: Windows) -> float:
    return 100 * fmean(retrieval.gold_share for retrieval in windows.retrievals)
