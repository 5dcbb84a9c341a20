"""What a list of seeds means to a stage that combines runs, which draws nothing at random itself."""

from collections.abc import Sequence
from dataclasses import replace

from rqa_console.studies.grid import GridPoint
from rqa_console.studies.selection import SelectedRun, bundle_parents


def split_members_by_seed(points: Sequence[GridPoint]) -> list[GridPoint]:
    """Rewrite the grid of a stage that combines runs, so that no two of its seeds are the same ensemble.

    All the `points` have the same parents, which are the ensemble's members. If every seed has a full set of members,
    each point keeps only those of its own seed, and so is an independent repeat. Otherwise, as when the members are
    the seeds of one method, they all make a single ensemble.
    """
    if not points or "seed" not in points[0].swept_fields:
        return list(points)

    # Seeds are compared as text, which is how the command line gives them.
    seeds = [str(point.fields["seed"]) for point in points]
    members = points[0].parent.members
    members_by_seed = {seed: _members_for(seed, seeds, members) for seed in seeds}

    sizes = {len(own_members) for own_members in members_by_seed.values()}
    has_set_for_each_seed = len(sizes) == 1 and 1 < min(sizes) < len(members)
    if not has_set_for_each_seed:
        return [_without_seed_label(point) for point, seed in zip(points, seeds, strict=True) if seed == seeds[0]]

    repeats = []
    for point, seed in zip(points, seeds, strict=True):
        repeat = replace(point, parent=bundle_parents(members_by_seed[seed]))
        if "seed" in repeat.parent.labels:  # The run's name already gets the seed from its parents.
            repeat = _without_seed_label(repeat)
        repeats.append(repeat)
    return repeats


def _members_for(seed: str, all_seeds: Sequence[str], members: Sequence[SelectedRun]) -> list[SelectedRun]:
    """The members with this seed, and those that have none of `all_seeds` and so take part in every repeat."""
    other_seeds = set(all_seeds) - {seed}
    return [member for member in members if str(member.labels.get("seed")) not in other_seeds]


def _without_seed_label(point: GridPoint) -> GridPoint:
    """The same point, whose run is not named after its own seed."""
    return replace(point, swept_fields=[name for name in point.swept_fields if name != "seed"])
