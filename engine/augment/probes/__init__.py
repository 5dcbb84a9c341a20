"""Probes: changes to a question or its passage after which the right answer is still known."""

from engine.augment.probes.change import Change, Probe, Sources
from engine.augment.probes.probing import CLEAN, answer_keeping_probes, probed, probed_copy, probes

__all__ = ["CLEAN", "Change", "Probe", "Sources", "answer_keeping_probes", "probed", "probed_copy", "probes"]
