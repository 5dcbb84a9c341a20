"""How often verdicts and thresholds are wrong where the truth is known: `python -m benchmarks.verdicts`."""

import sys
from itertools import product

import numpy as np

from tests.support.simulation import Experiment, calibration_trial, cluster_sizes, share_of

SEEDS = (1, 2, 3, 5)
SEED_SDS = (0.5, 2)
TRUE_GAIN = 3


def print_verdict_table(trials: int) -> None:
    """Print how often equal methods are called different, and how often a true gain is detected."""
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
            false_positives = share_of({"better", "worse"}, experiment, trials, seeds=seeds, seed_sd=seed_sd)
            power = share_of({"better"}, experiment, trials, seeds=seeds, seed_sd=seed_sd, gain=TRUE_GAIN)
            cells.append(f"{false_positives:.1f} / {power:.0f}")
        print(f"| {name} | {seed_sd} | {' | '.join(cells)} |", flush=True)


def print_calibration_table(trials: int) -> None:
    """Print how often a confidence threshold is offered, and how often its true accuracy misses the target."""
    print("| Target | Questions | On a passage | % with a threshold | % of all that miss | % of those that miss |")
    for target, questions, per_passage in product((80, 90, 95), (100, 1000), (1, 5)):
        random = np.random.default_rng(0)
        outcomes = [calibration_trial(random, questions, target, per_passage) for _ in range(trials)]
        promised = [accuracy for accuracy in outcomes if accuracy is not None]
        misses = sum(accuracy < target for accuracy in promised)
        shares = (len(promised) / trials, misses / trials, misses / max(1, len(promised)))
        print(f"| {target} | {questions} | {per_passage} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |")


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    print_verdict_table(count)
    print_calibration_table(count)
