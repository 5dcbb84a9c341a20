"""No argument is dropped, and free text is never swept."""

import shlex

import pytest

from rqa_console.lab.drafts import Draft
from rqa_console.workspace.field_parsing import parse_axes
from tests.support.data import CASES

PROMPT = "Given {context}, write a question"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ask Who? --model m --text a --text=b", "--text is given twice, as 'a' and as 'b'"),
        ("data convert a.csv -o a.json --output b.json", "--output is given twice"),
        ("run finetune --seed 1 --seed 2", "as '1' and as '2'. Give it once. To sweep a field, put commas"),
        ("study run demo --backend local --backend slurm", "--backend is given twice"),
        ("ls --workspace a --workspace b", "--workspace is given twice"),
        ("ask Who? --text Ada --model m --overlap 8 --set overlap=16", "overlap is given twice"),
        ("predict a.csv -o a.json --model m --set no_answer=on --set no_answer=off", "no_answer is given twice"),
        ("data generate a.txt -o a.json --limit 1 --set limit=2", "limit is given twice"),
        ("data convert a.csv -o a.json --column context=a --column context=b", "two columns, 'a' and 'b'"),
        ("data convert a.csv -o a.json --column context=a --column passage=b", "two columns, 'a' and 'b'"),
        ("run generate --set prompt={context} --set prompt={answer}", "list its values in a study file"),
    ],
)
def test_a_second_value_is_refused(rqa, command, message):
    refused = rqa(*command.split())
    assert (refused.status, refused.out) == (2, "")
    assert message in refused.err


def test_a_repeat_that_drops_nothing_is_fine(rqa):
    files = CASES / "ko.pred.json", CASES / "ko.jsonl"
    repeats = "--language ko --language ko --json --json --no-answer-text a --no-answer-text b"
    assert rqa("score", *files, *repeats.split()).json["f1"] == 90
    # Here the second --language is a value, and not a flag.
    assert rqa("score", *files, "--language", "ko", "--no-answer-text", "--language", "--json").json["f1"] == 90


def test_a_prompt_is_one_value_in_flags_and_in_the_form():
    assert parse_axes([("seed", "1, 2")], [f"prompt={PROMPT}"]) == {"seed": ["1", "2"], "prompt": [PROMPT]}
    draft = Draft("generate", {"prompt": PROMPT})
    assert draft.axes == {"prompt": [PROMPT]}
    assert shlex.split(draft.command)[-1] == f"prompt={PROMPT}"


def test_free_text_makes_one_run_and_so_does_its_repeat_command(rqa, paused):
    flags = "--predictions", CASES / "ko.pred.json", "--val", CASES / "ko.jsonl", "--no-answer-text", "Sorry, no idea"
    first = rqa("run", "score", *flags, "-d", "--json").json
    again = rqa(*shlex.split(rqa("show", 1, "--json").json["command"])[1:], "-d", "--json").json
    assert first["spec"]["no_answer_text"] == again["spec"]["no_answer_text"] == "Sorry, no idea"
