"""Measures retrieval on long documents. DATA is a file in SQuAD's layout, such as COVID-QA."""

import argparse
from pathlib import Path

from benchmarks.documents import formats, recall, scaling

MODEL = "deepset/tinyroberta-squad2"
PARTS = {"recall": recall.measure, "scaling": scaling.measure, "formats": formats.measure}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.documents", description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--limit", type=int, help="use only so many questions")
    options = parser.parse_args()
    PARTS[options.part](options.data, options.model, options.limit)


if __name__ == "__main__":
    main()
