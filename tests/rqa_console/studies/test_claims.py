import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from engine.errors import InputError
from rqa_console.analysis.lineage import Lineages
from rqa_console.lab.comparing import lineages_of, run_scores
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.parsing import parse_study
from rqa_console.studies.planning import Known, Plan
from rqa_console.studies.report import incomparable, report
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
RD = 'runs = { stage = "edited", where = { augment = "rd" } }'


def study_with(*claims, stages=STAGES):
    text = stages + "".join(f'\n[[claims]]\nclaim = "Claim {n}."\n{keys}\n' for n, keys in enumerate(claims, 1))
    return parse_study("mine", text, "mine.toml", {})


@pytest.fixture
def judge(workspace, lab):
    """Gives each run 50 F1 and its stage's or edit's gain, with noise on each of 120 questions."""

    def judge(study, gains, noise=4.0, questions=120, warned=(), luck=lambda cell: 0):
        known, made, random = [], {}, np.random.default_rng(0)
        for cell in Plan(study, Catalog()).cells:
            if (gain := gains.get(name := cell.value("augment") or cell.stage)) is not None:
                f1s = (50 + gain + luck(cell) + noise * random.normal(size=questions)).tolist()
                fields = {"seed": cell.spec.seed, "augment": cell.spec.augment, "course": [f1 - gain for f1 in f1s]}
                parents = [made[parent] for parent in cell.parents]
                run = made[cell] = graded_run(workspace, f1s, cell.name, parents=parents, **fields)
                known.append((Known(run.id, cell.fingerprint, "done", True, scoring(float(np.mean(f1s)))), name))
        runs = dict(lineages_of(lab).runs)
        for one in (one for one, name in known if name in warned):
            runs[one.id] = replace(runs[one.id], warnings=[{"kind": "collapsed", "message": "It collapsed."}])

        def grade(ids, decoder, metric, winners):
            return run_scores(lab, [runs[i] for i in ids], Lineages(runs), None, decoder, metric, winners)

        return report(Plan(study, Catalog(), [one for one, _ in known]), grade, Lineages(runs))

    return judge


def verdicts(made):
    return [claim["verdict"] for claim in made.as_dict()["claims"]]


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
    made = judge(study, {"plain": 0, "rd": gain})
    assert verdicts(made) == expected
    claim = made.as_dict()["claims"][0]
    assert claim["delta_f1_low"] < gain < claim["delta_f1_high"]
    assert claim["delta_f1"] == pytest.approx(gain, abs=0.8)
    assert made.in_order[0].table.title == "Claims"
    assert [table["title"] for table in made.as_dict()["tables"]] == ["Results"]


def test_noise_does_not_support_a_claim_of_no_gain(judge):
    made = judge(study_with(f'{RD}\ndo_not_beat = "plain"\nmargin = 1'), {"plain": 0, "rd": 0}, noise=20)
    assert verdicts(made) == ["inconclusive"]


def test_a_claim_is_as_strong_as_its_weakest_comparison_and_pending_until_all_are_made(judge):
    chain = f'{RD}\nbeat = ["plain", {{ stage = "edited", where = {{ augment = "rs" }} }}]'
    study = study_with('runs = "edited"\nbeat = "plain"', chain)
    early = judge(study, {"plain": 0, "rd": 9}).as_dict()["claims"][0]
    assert (early["verdict"], early["delta_f1"]) == ("pending", None)
    assert [part["verdict"] for part in early["comparisons"]] == ["supported", "pending"]
    made = judge(study, {"plain": 0, "rd": 9, "rs": -5})
    assert verdicts(made) == ["contradicted", "supported"]
    assert [claim["delta_f1"] for claim in made.as_dict()["claims"]] == pytest.approx([-5, 5], abs=0.8)


def test_more_claims_widen_each_interval(judge):
    alone, among = (
        judge(study_with(*[f'{RD}\nbeat = "plain"'] * count), {"plain": 0, "rd": 1.3}).as_dict()["claims"][0]
        for count in (1, 25)
    )
    assert (alone["verdict"], among["verdict"]) == ("supported", "inconclusive")
    assert alone["delta_f1"] == among["delta_f1"]


def test_an_inconclusive_claim_asks_for_what_it_lacks(judge):
    study, gains = study_with(f'{RD}\nbeat = "plain"'), {"plain": 0, "rd": 4}
    (lucky,) = judge(study, gains, noise=0.5, luck=lambda cell: 3 * cell.spec.seed).claims
    assert re.fullmatch(r"About \d+ seeds would settle it.", lucky.remarks[0])
    (noisy,) = judge(study, {"plain": 0, "rd": 2}, noise=20).claims
    assert re.match(r"About [\d,]+ questions", noisy.remarks[0])


@pytest.mark.parametrize("seeds", ["1", "[1, 2]"])
def test_no_gain_however_large_supports_a_claim_with_under_three_seeds(judge, seeds):
    study = study_with(f'{RD}\nbeat = "plain"', stages=STAGES.replace("[1, 2, 3]", seeds))
    (claim,) = judge(study, {"plain": 0, "rd": 30}).claims
    assert claim.verdict == "inconclusive"
    assert "needs 3 seeds" in claim.remarks[0]


def test_the_luck_of_a_shared_parent_cancels(judge):
    children = STAGES.replace("augment =", 'from = "plain"\naugment =')
    found = [
        judge(study_with(f'{RD}\nbeat = "plain"', stages=stages), {"plain": 0, "rd": 4}, luck=lambda c: 9 * c.spec.seed)
        for stages in (STAGES, children)
    ]
    assert list(map(verdicts, found)) == [["inconclusive"], ["supported"]]


def test_a_collapsed_run_and_a_few_passages_settle_nothing(judge):
    study = study_with(f'{RD}\nbeat = "plain"', f'runs = "plain"\ndo_not_beat{RD[4:]}\nmargin = 1')
    made = judge(study, {"plain": 0, "rd": 9}, warned=["rd"])
    assert verdicts(made) == ["inconclusive"] * 2
    assert "collapsed, so its score shows nothing" in made.claims[0].sentence
    assert verdicts(judge(study, {"plain": 0, "rd": 9}, warned=["plain"])) == ["supported"] * 2
    assert verdicts(judge(study, {"plain": 0, "rd": 9}, questions=30)) == ["inconclusive"] * 2


def test_it_says_when_the_decoder_decides_and_when_the_winner_was_picked_on_these_questions(judge):
    study = study_with('runs = { best = "edited" }\nbeat = "plain"\ndecoder = "course"')
    (claim,) = judge(study, {"plain": 0, "rd": 2, "rs": 9}).claims
    assert (claim.verdict, claim.decider.name) == ("inconclusive", "edited-rs against plain")
    assert "chosen on these same questions" in claim.sentence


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
    assert incomparable(plan) == [
        "The claim 'Random deletion beats plain fine-tuning.' cannot be tested. No run of alpha matches it."
    ]
    assert verdicts(report(plan, None, Lineages({}))) == ["pending", "pending", "inconclusive", *["pending"] * 4]


@pytest.mark.parametrize(
    ("name", "comparisons"),
    [("paper", [1, 4, 1, 2, 2, 7, 24]), ("claims", [1, 4, 1, 2, 1, 4, 4]), ("open-questions", [2, 1, 4, 1])],
)
def test_the_bundled_claims_find_their_runs(name, comparisons):
    made = report(Plan(read_study(name, Path(), {}), Catalog()), None, {})
    assert [len(claim.parts) for claim in made.claims] == comparisons
