"""How often verdicts and thresholds are wrong where the truth is known: `python -m benchmarks.verdicts`."""

import sys
from itertools import product

import numpy as np

from tests.support.simulation import Experiment, calibration_trial, cluster_sizes, share_of

SEEDS, SEED_SDS = (1, 2, 3, 5), (0.5, 2)
TRUE_GAIN = 3


def verdict_table(trials: int) -> None:
    experiments = {
        f"{clusters} {'unequal' if unequal else 'equal'}": Experiment(cluster_sizes(clusters, unequal))
        for clusters, unequal in product((20, 200), (False, True))
    }
    experiments["20 files of one passage"] = Experiment(cluster_sizes(20, False), one_passage_a_file=True)
    print(f"% of {trials:,} trials. Equal methods called better or worse / a true {TRUE_GAIN} F1 called better")
    print("| Clusters | Seed SD | " + " | ".join(f"{seeds} seeds" for seeds in SEEDS) + " |")
    for (name, experiment), seed_sd in product(experiments.items(), SEED_SDS):
        cells = []
        for seeds in SEEDS:
            false = share_of({"better", "worse"}, experiment, trials, seeds=seeds, seed_sd=seed_sd)
            found = share_of({"better"}, experiment, trials, seeds=seeds, seed_sd=seed_sd, gain=TRUE_GAIN)
            cells.append(f"{false:.1f} / {found:.0f}")
        print(f"| {name} | {seed_sd} | {' | '.join(cells)} |", flush=True)


def calibration_table(trials: int) -> None:
    print("| Target | Questions | On a passage | % with a threshold | % of all that miss | % of those that miss |")
    for target, questions, per_passage in product((80, 90, 95), (100, 1000), (1, 5)):
        random = np.random.default_rng(0)
        outcomes = [calibration_trial(random, questions, target, per_passage) for _ in range(trials)]
        promised = [accuracy for accuracy in outcomes if accuracy is not None]
        misses = sum(accuracy < target for accuracy in promised)
        shares = (len(promised) / trials, misses / trials, misses / max(1, len(promised)))
        print(f"| {target} | {questions} | {per_passage} | {' | '.join(f'{100 * one:.1f}' for one in shares)} |")


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    verdict_table(count)
    calibration_table(count)
