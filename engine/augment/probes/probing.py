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
from engine.plugins import explaining_plugin_faults, extended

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


def probes() -> dict[str, Probe]:
    """rqa's own, and the plug-ins'."""
    return extended("PROBES", _BUILT_IN)


def answer_keeping_probes() -> list[str]:
    """Those that can be trained on."""
    return [name for name in probes() if name not in (CLEAN, "no-question")]


def probed(name: str, examples: Sequence[Example], seed: int) -> list[Example]:
    """The examples that the probe applies to, changed. Each knows its original."""
    sources = ProbeSources(examples)
    pairs = ((example, probed_copy(name, example, f"{seed}", sources)) for example in examples)
    return [replace(new, original=content_keys(old.passage, old.question, old.answers)) for old, new in pairs if new]


def probed_copy(name: str, example: Example, seed: str, sources: ProbeSources) -> Example | None:
    random = Random(f"{name} {seed} {example.question} {example.passage}".encode(errors="surrogatepass"))
    with explaining_plugin_faults():
        change = probes()[name](example, random, sources)
    if not isinstance(change, Change | None):
        raise InputError(f"The probe {name} must return a Change, or None where it does not apply.")
    try:
        changed = change.applied_to(example) if change else None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"The probe {name} made a change that cannot be applied: {error}.") from None
    return None if changed == example and name != CLEAN else changed
