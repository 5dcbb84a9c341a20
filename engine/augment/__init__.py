"""Easy data augmentation (EDA) that leaves every answer intact, and keeps track of its offset.

For example:

    augmenter = Augmenter("sr+rd", alpha=0.1, n_aug=4, seed=1)
    augmenter.augment(examples).examples
    augmenter.edit("Ada built the first engine.", [(0, 3)]).text
"""

from engine.augment.augmenter import Augmented, Augmenter
from engine.augment.operations import editable_words
from engine.augment.passage import Edit, Passage
from engine.augment.probes import Change

__all__ = ["Augmented", "Augmenter", "Change", "Edit", "Passage", "editable_words"]
