"""Easy data augmentation (EDA) that keeps every answer and its offset.

augmenter = Augmenter("sr+rd", alpha=0.1, n_aug=4, seed=1)
augmenter.augment(examples).examples
augmenter.edit("Ada built the first engine.", [(0, 3)]).text
"""

from engine.augment.augmenter import Augmented, Augmenter
from engine.augment.passage import Passage

__all__ = ["Augmented", "Augmenter", "Passage"]
