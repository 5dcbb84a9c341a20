"""The scores in a model card's header."""

import json

from rqa_console.reports.model_card import _model_index
from tests.support.runs import scores


def test_data_sets_keep_the_folder_that_tells_them_apart_but_no_full_path():
    scored = scores(50, datasets=["all", "news/dev", "law/dev", "law/all", "/home/me/test.json"])
    (line,) = _model_index("mine", scored, scored[0]["decoder"])
    (index,) = json.loads(line.removeprefix("model-index: "))
    assert [result["dataset"]["name"] for result in index["results"]] == ["news/dev", "law/dev", "law/all", "test.json"]
