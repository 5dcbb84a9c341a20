"""The verdicts on a study's claims, from runs with made-up scores."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from engine.errors import InputError
from rqa_console.analysis.lineage import Lineages
from rqa_console.lab.reading import lineages_of, run_scores
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.parsing import parse_study
from rqa_console.studies.planning import Known, Plan
from rqa_console.studies.report import report, warn_of_empty_comparisons
from rqa_console.studies.sources import read_study
from tests.support.graded import graded_run, scoring

STAGES = """
[defaults]
model = "some/model"
seed = [1, 2, 3]

[stages.plain]
recipe = "finetune"

[stages.edited]
recipe = "finetune"
augment = ["rd", "rs"]
"""
RD_SELECTOR = '{ stage = "edited", where = { augment = "rd" } }'
RD = f"runs = {RD_SELECTOR}"


def study_with(*claims, stages=STAGES):
    """A study of `stages`, with a `[[claims]]` entry for each TOML text in `claims`."""
    text = stages
    for number, keys in enumerate(claims, 1):
        text += f'\n[[claims]]\nclaim = "Claim {number}."\n{keys}\n'
    return parse_study("mine", text, "mine.toml", {})


@pytest.fixture
def judge(workspace, lab):
    """Makes up a study's runs, and returns its report.

    `gains` and `collapsed` name a run by its `augment` or else its stage. A run scores 50 F1 plus its gain and its
    `luck`, with `noise` on each question. A run with no gain is not result.
    """

    def judge(study, gains, noise=4.0, questions=120, collapsed=(), luck=lambda planned: 0):
        random = np.random.default_rng(0)
        made = {}
        existing = []
        collapsed_ids = []
        for planned in Plan(study, Catalog()).statuses:
            name = planned.value("augment") or planned.stage
            if name not in gains:
                continue
            f1s = (50 + gains[name] + luck(planned) + noise * random.normal(size=questions)).tolist()
            course_f1s = [f1 - gains[name] for f1 in f1s]  # The decoder `course` sees no gain.
            fields = {"seed": planned.spec.seed, "augment": planned.spec.augment, "course": course_f1s}
            parents = [made[parent] for parent in planned.parents]
            run = graded_run(workspace, f1s, planned.name, parents=parents, **fields)
            made[planned] = run
            existing.append(Known(run.id, planned.fingerprint, "done", True, scoring(float(np.mean(f1s)))))
            if name in collapsed:
                collapsed_ids.append(run.id)

        runs = dict(lineages_of(lab).runs)
        for run_id in collapsed_ids:
            runs[run_id] = replace(runs[run_id], warnings=[{"kind": "collapsed", "message": "It collapsed."}])

        def load_scores(ids, decoder, metric, winners):
            return run_scores(lab, [runs[run_id] for run_id in ids], Lineages(runs), None, decoder, metric, winners)

        return report(Plan(study, Catalog(), existing), load_scores, Lineages(runs))

    return judge


def verdicts(study_report):
    return [claim["verdict"] for claim in study_report.as_dict()["claims"]]


@pytest.mark.parametrize(
    ("gain", "expected"),
    [
        (9, ["supported", "contradicted"]),
        (3, ["supported", "inconclusive"]),
        (0, ["inconclusive", "supported"]),
        (-9, ["contradicted", "supported"]),
    ],
)
def test_a_gain_and_no_gain(judge, gain, expected):
    study = study_with(f'{RD}\nbeat = "plain"', f'{RD}\ndo_not_beat = "plain"\nmargin = 3')
    result = judge(study, {"plain": 0, "rd": gain})
    assert verdicts(result) == expected
    claim = result.as_dict()["claims"][0]
    assert claim["delta_f1_low"] < gain < claim["delta_f1_high"]
    assert claim["delta_f1"] == pytest.approx(gain, abs=0.8)
    assert result.in_order[0].table.title == "Claims"
    assert [table["title"] for table in result.as_dict()["tables"]] == ["Results"]


def test_noise_does_not_support_a_claim_of_no_gain(judge):
    result = judge(study_with(f'{RD}\ndo_not_beat = "plain"\nmargin = 1'), {"plain": 0, "rd": 0}, noise=20)
    assert verdicts(result) == ["inconclusive"]


def test_a_claim_is_as_strong_as_its_weakest_comparison_and_pending_until_all_are_made(judge):
    chain = f'{RD}\nbeat = ["plain", {{ stage = "edited", where = {{ augment = "rs" }} }}]'
    study = study_with('runs = "edited"\nbeat = "plain"', chain)
    early = judge(study, {"plain": 0, "rd": 9}).as_dict()["claims"][0]
    assert (early["verdict"], early["delta_f1"]) == ("pending", None)
    assert [comparison["verdict"] for comparison in early["comparisons"]] == ["supported", "pending"]
    result = judge(study, {"plain": 0, "rd": 9, "rs": -5})
    assert verdicts(result) == ["contradicted", "supported"]
    assert [claim["delta_f1"] for claim in result.as_dict()["claims"]] == pytest.approx([-5, 5], abs=0.8)


def test_more_claims_widen_each_interval(judge):
    def first_of_equal_claims(count):
        claims = [f'{RD}\nbeat = "plain"'] * count
        return judge(study_with(*claims), {"plain": 0, "rd": 1.3}).as_dict()["claims"][0]

    alone = first_of_equal_claims(1)
    among = first_of_equal_claims(25)
    assert (alone["verdict"], among["verdict"]) == ("supported", "inconclusive")
    assert alone["delta_f1"] == among["delta_f1"]


def test_an_inconclusive_claim_asks_for_what_it_lacks(judge):
    study = study_with(f'{RD}\nbeat = "plain"')
    (lucky,) = judge(study, {"plain": 0, "rd": 4}, noise=0.5, luck=lambda planned: 3 * planned.spec.seed).claims
    assert re.fullmatch(r"About \d+ seeds would decide it.", lucky.remarks[0])
    (noisy,) = judge(study, {"plain": 0, "rd": 2}, noise=20).claims
    assert re.match(r"About [\d,]+ questions", noisy.remarks[0])


@pytest.mark.parametrize("seeds", ["1", "[1, 2]"])
def test_no_gain_however_large_supports_a_claim_with_under_three_seeds(judge, seeds):
    study = study_with(f'{RD}\nbeat = "plain"', stages=STAGES.replace("[1, 2, 3]", seeds))
    (claim,) = judge(study, {"plain": 0, "rd": 30}).claims
    assert claim.verdict == "inconclusive"
    assert "needs 3 seeds" in claim.remarks[0]


def test_the_luck_of_a_shared_parent_cancels(judge):
    def verdicts_with_lucky_seeds(stages):
        study = study_with(f'{RD}\nbeat = "plain"', stages=stages)
        return verdicts(judge(study, {"plain": 0, "rd": 4}, luck=lambda planned: 9 * planned.spec.seed))

    edited_from_plain = STAGES.replace("augment =", 'from = "plain"\naugment =')
    assert verdicts_with_lucky_seeds(STAGES) == ["inconclusive"]
    assert verdicts_with_lucky_seeds(edited_from_plain) == ["supported"]


def test_a_collapsed_run_and_a_few_passages_settle_nothing(judge):
    study = study_with(f'{RD}\nbeat = "plain"', f'runs = "plain"\ndo_not_beat = {RD_SELECTOR}\nmargin = 1')
    result = judge(study, {"plain": 0, "rd": 9}, collapsed=["rd"])
    assert verdicts(result) == ["inconclusive"] * 2
    assert "collapsed, so its score shows nothing" in result.claims[0].sentence
    assert verdicts(judge(study, {"plain": 0, "rd": 9}, collapsed=["plain"])) == ["supported"] * 2
    assert verdicts(judge(study, {"plain": 0, "rd": 9}, questions=30)) == ["inconclusive"] * 2


def test_the_report_says_when_the_decoder_decides_and_when_the_winner_was_picked_on_these_questions(judge):
    study = study_with('runs = { best = "edited" }\nbeat = "plain"\ndecoder = "course"')
    (claim,) = judge(study, {"plain": 0, "rd": 2, "rs": 9}).claims
    assert (claim.verdict, claim.deciding_comparison.name) == ("inconclusive", "edited-rs against plain")
    assert "same questions were used for model selection" in claim.sentence


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ('runs = "plain"', r"line 18 .*Give either beat"),
        ('runs = "plain"\nbeat = "edit"', r"line 21 .*no stage named 'edit'"),
        ('runs = "plain"\ndo_not_beat = "edited"', r"line 21 .*Give a margin"),
        ('runs = "plain"\nbeat = "edited"\nmargin = 1', r"line 22 .*only with do_not_beat"),
        ('runs = "plain"\nbeats = "edited"', r"line 21 .*Did you mean 'beat'"),
        ('runs = { run = "a" }\nbeat = "edited"', r"line 20 .*Give either stage"),
    ],
)
def test_a_mistake_is_named_by_its_line(keys, problem):
    with pytest.raises(InputError, match=problem):
        study_with('runs = "edited"\nbeat = "plain"', keys)


def test_settings_that_leave_a_claim_no_runs_do_not_stop_the_study():
    plan = Plan(read_study("paper", Path(), {"augment": ["sr"]}), Catalog())
    assert warn_of_empty_comparisons(plan) == [
        "The claim 'Random deletion beats plain fine-tuning.' cannot be tested. "
        "No run of alpha matches the claim's `where`."
    ]
    assert verdicts(report(plan, None, Lineages({}))) == ["pending", "pending", "inconclusive", *["pending"] * 4]


@pytest.mark.parametrize(
    ("name", "comparisons"),
    [("paper", [1, 4, 1, 2, 2, 7, 24]), ("claims", [1, 4, 1, 2, 1, 4, 4]), ("open-questions", [2, 1, 4, 1])],
)
def test_the_bundled_claims_find_their_runs(name, comparisons):
    result = report(Plan(read_study(name, Path(), {}), Catalog()), None, {})
    assert [len(claim.comparisons) for claim in result.claims] == comparisons
