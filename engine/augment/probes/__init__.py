"""Probes test robustness: each changes a question or its passage, in such a way that the right answer stays known."""

from engine.augment.probes.change import Change, Probe, ProbeSources
from engine.augment.probes.probing import CLEAN, all_probes, answer_keeping_probes, apply_probe, apply_probe_to_example

__all__ = [
    "CLEAN",
    "Change",
    "Probe",
    "ProbeSources",
    "all_probes",
    "answer_keeping_probes",
    "apply_probe",
    "apply_probe_to_example",
]
