"""Planning which runs to repeat, and with which seeds, so that each method of a comparison has enough seeds."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

from engine.errors import InputError
from engine.run_files import WEIGHTS
from rqa_console.analysis.alignment import MethodRuns
from rqa_console.analysis.lineage import Lineages, depends_on_seed
from rqa_console.analysis.samples import Training, count_independent_seeds
from rqa_console.workspace.run import Run

MAX_SEEDS = 100
_SEED_GAP_IN_AN_ENSEMBLE = 1000


@dataclass(frozen=True, eq=False)
class Repeat:
    """A run that is yet to be queued: a copy of `template` with another seed."""

    template: Run
    seed: int
    sources: dict[int, "Run | Repeat"]
    """What takes the place of each run that the template builds on, by that run's id."""


@dataclass(frozen=True)
class SeedPlan:
    """The runs to add to a comparison.

    The plan is fixed before anything runs, since adding seeds until a difference shows would find one in noise too.
    """

    members: Sequence[Run | Repeat]
    """The runs to compare once all are done, the reference's first."""
    repeats: Sequence[Repeat]
    """The runs to queue, each after those that it builds on."""
    unfinished: Sequence[Run]
    """Runs that are needed and exist already, but are not done."""

    @property
    def seconds(self) -> float:
        """How long the repeats will take, one at a time, if each takes as long as its template did."""
        return sum(repeat.template.seconds or 0 for repeat in self.repeats)


def plan_seeds(methods: Sequence[MethodRuns], lineages: Lineages, seeds: int) -> SeedPlan:
    """Plan how to bring each trained method up to `seeds` independent seeds.

    An ancestor that all the methods share is kept as it is, and not repeated.
    """
    if not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds cannot be {seeds}: give a number from 2 to {MAX_SEEDS}, such as 3.")
    shared_training = _training_not_to_repeat(methods, lineages)
    planner = _RepeatPlanner(lineages, shared_training)
    runs_to_compare: list[Run | Repeat] = []  # A `Repeat` is a run that is yet to be queued.
    for method in methods:
        runs_to_compare += method.runs
        training = [seed.training for seed in method.seeds]
        if not any(training):  # rqa did not train this model, so another seed would give the same one.
            continue
        lacking = max(0, seeds - count_independent_seeds(training, shared_training))
        for seed in islice(planner.candidate_seeds(method, methods), lacking):
            runs_to_compare += [planner.with_seed(fold.run, seed) for fold in method.seeds[0].folds]
    return SeedPlan(runs_to_compare, planner.repeats, list(planner.unfinished.values()))


def _training_not_to_repeat(methods: Sequence[MethodRuns], lineages: Lineages) -> Training:
    """The training runs that are not to be repeated: those that every model descends from.

    The exception is a method that all the others build on. Its last training run is left out, since that method can
    get more seeds only by repeating it.
    A model's `training` is a set with a hash for each training run behind it, and so is the result.
    """
    shared_training = frozenset.intersection(*(seed.training for method in methods for seed in method.seeds))
    for method in methods:
        has_only_shared_training = method.seeds[0].training <= shared_training
        if has_only_shared_training:
            for run in method.runs:
                shared_training -= lineages.last_training(run)
    return shared_training


class _RepeatPlanner:
    """Finds or plans the repeats of runs and of their ancestors. Runs in `shared_training` are never repeated."""

    def __init__(self, lineages: Lineages, shared_training: Training) -> None:
        """Start an empty plan. `shared_training` has a hash for each training run that every model descends from."""
        self.repeats: list[Repeat] = []
        """The runs to queue: copies of existing ones, with other seeds."""
        self.unfinished: dict[int, Run] = {}
        """By id, the needed runs that exist already, but are not done."""
        self._lineages = lineages
        self._shared_training = shared_training
        self._repeats_by_key: dict[Hashable, Repeat] = {}

    def candidate_seeds(self, method: MethodRuns, methods: Sequence[MethodRuns]) -> Iterator[int]:
        """Endless seeds that `method` lacks, best first.

        First come the seeds of its other runs in the workspace, which can be reused. Next come those of the compared
        methods that have several, so that the methods are trained with the same seeds. Unused ones follow.
        """
        same_method = self._runs_of_same_method(method.first_run_scores.run)
        with_several_seeds = [run for other in methods if len(other.seeds) > 1 for run in other.runs]
        preferred = self._training_seeds([*same_method, *with_several_seeds])
        in_comparison = self._training_seeds([run for other in methods for run in other.runs])
        unused = (seed for seed in count(1) if seed not in preferred and seed not in in_comparison)
        already_has = self._training_seeds(method.runs)
        return (seed for seed in chain(preferred, unused) if seed not in already_has)

    def with_seed(self, run: Run, seed: int, needs_weights: bool = False) -> Run | Repeat:
        """The equivalent of `run` with `seed` in its training and its ancestors': an existing run, or a planned one.

        With `needs_weights`, an existing run whose weights were removed will not do. Training that all the methods
        share keeps its seed.
        """
        training_behind_run = self._lineages.training(run)  # A set of hashes.
        if training_behind_run.issubset(self._shared_training):
            return run
        sources = self._sources_with_seed(run, seed)
        # The runs that it builds on are its sources. One that is only planned has no id yet, and stands for itself.
        source_keys: list[object] = [source.id if isinstance(source, Run) else source for source in sources.values()]

        # A run that does not train keeps its own seed, and differs only in its sources.
        spec_seed = seed if depends_on_seed(run) else run.spec["seed"]
        existing = self._find_existing(run, spec_seed, source_keys, needs_weights)
        if existing:
            if existing.status != "done":
                self.unfinished[existing.id] = existing
            return existing

        key = (self._lineages.method_key(run), run.spec.get("fold"), seed, *source_keys)
        if key not in self._repeats_by_key:
            self._repeats_by_key[key] = Repeat(run, seed, sources)
            self.repeats.append(self._repeats_by_key[key])
        return self._repeats_by_key[key]

    def _sources_with_seed(self, run: Run, seed: int) -> dict[int, Run | Repeat]:
        """For each run that `run` builds on, by id, its equivalent with `seed`."""
        replacements = {}
        members_so_far: Counter[Hashable] = Counter()
        for source in self._lineages.sources(run):
            if not isinstance(source, Run):  # Only the UUID of a deleted run is left.
                if source not in self._shared_training:
                    raise InputError(f"{run.title} builds on a run that has been deleted, so it cannot get more seeds.")
                continue
            # Members of an ensemble that differ only in seed would become one run if all got `seed`, so offset it.
            method_and_fold = self._lineages.method_key(source), source.spec.get("fold")
            source_seed = seed + _SEED_GAP_IN_AN_ENSEMBLE * members_so_far[method_and_fold]
            replacements[source.id] = self.with_seed(source, source_seed, needs_weights=True)
            members_so_far[method_and_fold] += 1
        return replacements

    def _find_existing(self, template: Run, seed: int, source_ids: list[object], needs_weights: bool) -> Run | None:
        """A run like `template` with this seed, built on `source_ids`. A done one is best, then an active one."""
        matches = []
        for run in self._runs_of_same_method(template):
            if run.spec["seed"] != seed or run.spec.get("fold") != template.spec.get("fold"):
                continue
            if [source.id for source in self._lineages.existing_sources(run)] != source_ids:
                continue
            if needs_weights and run.status == "done" and not (run.folder / WEIGHTS).is_dir():
                continue
            matches.append(run)
        return max(matches, key=lambda run: (run.status == "done", run.active), default=None)

    def _runs_of_same_method(self, template: Run) -> list[Run]:
        """All the workspace's runs that differ from `template` only in seed or fold."""
        key = self._lineages.method_key(template)
        same_recipe = (run for run in self._lineages.runs.values() if run.recipe == template.recipe)
        return [run for run in same_recipe if self._lineages.method_key(run) == key]

    def _training_seeds(self, runs: Sequence[Run]) -> list[int]:
        """The distinct training seeds of the runs and their ancestors, leaving out runs that all methods share."""
        seeds = [
            run.spec["seed"]
            for run in self._lineages.with_ancestors(runs)
            if depends_on_seed(run) and run.record.fingerprint not in self._shared_training
        ]
        return list(dict.fromkeys(seeds))
