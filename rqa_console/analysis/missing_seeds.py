"""Which runs must be repeated, and with which seeds, for each trained method of a comparison to have enough."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

from engine.errors import InputError
from engine.run_files import WEIGHTS
from rqa_console.analysis.lineage import Lineages, trains
from rqa_console.analysis.samples import Training, independent_seeds
from rqa_console.analysis.score_matrix import MethodRuns
from rqa_console.workspace.views import Run

MAX_SEEDS = 100
_SEEDS_BETWEEN_MEMBERS = 1000


@dataclass(frozen=True, eq=False)
class Repeat:
    """A run that does not exist yet: its template with another seed."""

    template: Run
    seed: int
    sources: dict[int, "Run | Repeat"]
    """What takes the place of each run that the template builds on, by that run's id."""


@dataclass(frozen=True)
class SeedPlan:
    """It is fixed before anything runs. Adding seeds until a difference shows would find one in noise too."""

    members: Sequence[Run | Repeat]
    """The runs to compare once all are done, the reference's first."""
    repeats: Sequence[Repeat]
    """All that must be queued, each after those that it builds on."""
    unfinished: Sequence[Run]
    """Runs that exist already, but are not done."""

    @property
    def seconds(self) -> float:
        """With one run at a time, if each takes as long as its template did."""
        return sum(repeat.template.seconds or 0 for repeat in self.repeats)


def plan_seeds(methods: Sequence[MethodRuns], lineages: Lineages, seeds: int) -> SeedPlan:
    """Bring each trained method to so many seeds. A run that all of them start from is kept, and not repeated."""
    if not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds cannot be {seeds}: give a number from 2 to {MAX_SEEDS}, such as 3.")
    planner = _Planner(lineages, _shared_training(methods, lineages))
    members: list[Run | Repeat] = []
    for method in methods:
        members += method.runs
        training = [seed.training for seed in method.seeds]
        if any(training):
            lacking = max(0, seeds - independent_seeds(training, planner.given))
            for seed in islice(planner.seeds_for(method, methods), lacking):
                members += [planner.repeated(scores.run, seed) for scores in method.seeds[0].folds]
    return SeedPlan(members, planner.repeats, list(planner.unfinished.values()))


def _shared_training(methods: Sequence[MethodRuns], lineages: Lineages) -> Training:
    """What every model descends from, less each method's own last training, which is what its seeds repeat."""

    def last_training(run: Run) -> set[str]:
        if trains(run):
            return {run.record.fingerprint}
        sources = lineages.sources(run)
        return set().union(*(last_training(one) if isinstance(one, Run) else {one} for one in sources))

    shared = frozenset.intersection(*(seed.training for method in methods for seed in method.seeds))
    for method in methods:
        if method.seeds[0].training <= shared:
            shared = shared.difference(*map(last_training, method.runs))
    return shared


class _Planner:
    def __init__(self, lineages: Lineages, given: Training) -> None:
        self.given = given
        self.repeats: list[Repeat] = []
        self.unfinished: dict[int, Run] = {}
        self._lineages = lineages
        self._planned: dict[Hashable, Repeat] = {}

    def seeds_for(self, method: MethodRuns, methods: Sequence[MethodRuns]) -> Iterator[int]:
        """First those that may exist already or pair with another method's, and then new ones."""
        siblings = self._alike(method.first.run)
        others = [run for other in methods if len(other.seeds) > 1 for run in other.runs]
        known = self._seeds_in([*siblings, *others])
        taken = self._seeds_in([run for other in methods for run in other.runs])
        fresh = (seed for seed in count(1) if seed not in known and seed not in taken)
        own = self._seeds_in(method.runs)
        return (seed for seed in chain(known, fresh) if seed not in own)

    def repeated(self, run: Run, seed: int, as_source: bool = False) -> Run | Repeat:
        """The run with that seed in all the training that is not given, whether or not such a run exists."""
        if self._lineages.training(run) <= self.given:
            return run
        sources = {}
        seen: Counter[Hashable] = Counter()
        for source in self._lineages.sources(run):
            if isinstance(source, Run):
                # The members of an ensemble may differ only in their seeds, and must go on doing so.
                kind = self._lineages.method_key(source), source.spec.get("fold")
                sources[source.id] = self.repeated(source, seed + _SEEDS_BETWEEN_MEMBERS * seen[kind], as_source=True)
                seen[kind] += 1
            elif source not in self.given:
                raise InputError(f"{run.title} builds on a run that has been deleted, so that cannot be repeated.")

        own_seed = seed if trains(run) else run.spec["seed"]
        source_keys = [one.id if isinstance(one, Run) else one for one in sources.values()]
        existing = self._existing(run, own_seed, source_keys, needs_weights=as_source)
        if existing:
            if existing.status != "done":
                self.unfinished[existing.id] = existing
            return existing
        key = (self._lineages.method_key(run), run.spec.get("fold"), seed, *source_keys)
        if key not in self._planned:
            self._planned[key] = Repeat(run, seed, sources)
            self.repeats.append(self._planned[key])
        return self._planned[key]

    def _existing(self, template: Run, seed: int, sources: Sequence[object], needs_weights: bool) -> Run | None:
        found = []
        for run in self._alike(template):
            own_sources = [source.id for source in self._lineages.sources(run) if isinstance(source, Run)]
            is_same = (run.spec["seed"], run.spec.get("fold"), own_sources) == (
                seed,
                template.spec.get("fold"),
                sources,
            )
            lost_weights = run.status == "done" and not (run.folder / WEIGHTS).is_dir()
            if is_same and not (needs_weights and lost_weights):
                found.append(run)
        return max(found, key=lambda run: (run.status == "done", run.active), default=None)

    def _alike(self, template: Run) -> list[Run]:
        """The workspace's runs of the same method."""
        key = self._lineages.method_key(template)
        same_recipe = (run for run in self._lineages.runs.values() if run.recipe == template.recipe)
        return [run for run in same_recipe if self._lineages.method_key(run) == key]

    def _seeds_in(self, runs: Sequence[Run]) -> list[int]:
        """Those of the training behind the runs that is not given."""
        trained = (run for run in self._lineages.with_ancestors(runs) if trains(run))
        return list(dict.fromkeys(run.spec["seed"] for run in trained if run.record.fingerprint not in self.given))
