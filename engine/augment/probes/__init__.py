"""Probes test robustness: each changes a question or its passage, in such a way that the right answer stays known."""

from engine.augment.probes.change import Change, Probe, ProbeSources
from engine.augment.probes.probing import CLEAN, answer_keeping_probes, probed, probed_copy, probes

__all__ = ["CLEAN", "Change", "Probe", "ProbeSources", "answer_keeping_probes", "probed", "probed_copy", "probes"]
