"""Hiding passage tokens as BERT's pre-training does (Devlin et al., 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.data.tokens import Ints
from engine.data.windows import Window

_MASKED, _REPLACED = 0.8, 0.1


@dataclass(frozen=True, slots=True)
class MaskedWindow(Window):
    places: Ints
    originals: Ints
    unmasked: Window


def mask(
    windows: Sequence[Window], share: float, mask_id: int, ordinary_ids: Ints, random: np.random.Generator
) -> list[MaskedWindow]:
    """Of the chosen tokens, 80% become the mask, 10% a random token, and 10% stay. All are to be predicted."""
    masked = []
    for window in windows:
        places = window.passage_places[random.random(window.passage_length) < share]
        ids, fates = window.ids.copy(), random.random(len(places))
        others = np.where(fates < _MASKED + _REPLACED, random.choice(ordinary_ids, len(places)), ids[places])
        ids[places] = np.where(fates < _MASKED, mask_id, others)
        layout = window.segments, window.passage_start, window.passage_length, window.answer
        masked.append(MaskedWindow(ids, *layout, places, window.ids[places], window, dataset=window.dataset))
    return masked
