"""The list of probes, and running one over examples."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from engine.augment.probes import surface
from engine.augment.probes.change import Change, Probe, ProbeSources
from engine.augment.probes.distractor import distractor
from engine.augment.probes.rename import rename
from engine.data.examples import Example, content_keys
from engine.errors import InputError
from engine.plugins import explaining_plugin_errors, with_plugin_entries

CLEAN = "clean"
"""The probe that changes nothing, against which the others are measured."""

_BUILT_IN: dict[str, Probe] = {
    CLEAN: lambda example, random, sources: Change(),
    "typo": surface.typo,
    "case": surface.lower_case,
    "filler": surface.filler,
    "distractor": distractor,
    "rename": rename,
    "no-question": surface.no_question,
}


def all_probes() -> dict[str, Probe]:
    """The probes (functions that change an example to test robustness) by name: built-in ones, then the plug-ins'."""
    return with_plugin_entries("PROBES", _BUILT_IN)


def answer_keeping_probes() -> list[str]:
    """The names of the robustness tests that can be trained on too: they change an example, and it stays answerable."""
    return [name for name in all_probes() if name not in (CLEAN, "no-question")]


def apply_probe(name: str, examples: Sequence[Example], seed: int) -> list[Example]:
    """Change the examples by the named probe, a robustness test such as `typo`. Those it cannot change are left out.

    Each result's `original` has hashes of the example that it was made from, so that their scores can be paired.
    """
    sources = ProbeSources(examples)
    changed_examples = []
    for example in examples:
        changed = apply_probe_to_example(name, example, str(seed), sources)
        if changed:
            original = content_keys(example.passage, example.question, example.answers)
            changed_examples.append(replace(changed, original=original))
    return changed_examples


def apply_probe_to_example(name: str, example: Example, seed: str, sources: ProbeSources) -> Example | None:
    """Change one example by the named probe, a robustness test such as `typo`. It may borrow text from `sources`.

    Returns None if the probe does not apply or changes nothing. The control, `CLEAN`, returns the example as it is.
    """
    # Seeded by content, so that the draws do not depend on the example's position in the data.
    random = Random(f"{name} {seed} {example.question} {example.passage}".encode(errors="surrogatepass"))
    with explaining_plugin_errors():
        change = all_probes()[name](example, random, sources)
    if change is None:
        return None
    if not isinstance(change, Change):
        raise InputError(f"The probe {name} must return a Change, or None where it does not apply.")
    try:
        changed = change.applied_to(example)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"The probe {name} made a change that cannot be applied: {error}.") from None
    if changed == example and name != CLEAN:
        return None
    return changed
