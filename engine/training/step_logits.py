"""The logits of a model that is being trained, so that the cache serves its first evaluation and keeps its last."""

from pathlib import Path
from uuid import uuid4

from engine.model.cached_reader import CachedReader
from engine.model.saved_model import SavedModel


class StepLogits:
    """Names the weights of each step that is evaluated, which are in no file whose content could name them."""

    def __init__(self, model: SavedModel, saved_to: Path, is_resumed: bool, is_plugin: bool) -> None:
        """`model` is what the run loaded, and now trains. The weights that it keeps end up in `saved_to`.

        A resumed run's weights come from its checkpoint and not from that folder. A plug-in's method may change what
        the model computes in ways that its saved weights do not show, so its logits are never cached.
        """
        self._model = model
        self._saved_to = saved_to
        self._is_plugin = is_plugin
        self._weights_ids: dict[int, str] = {}
        if not is_resumed:
            self._weights_ids[0] = model.weights_id

    def source_at(self, step: int) -> CachedReader:
        """The model, which must have the weights of `step` whenever it is used."""
        weights_id = None
        if not self._is_plugin:
            weights_id = self._weights_ids.setdefault(step, uuid4().hex)
        return self._model.logit_source_for(weights_id)

    def link_saved_weights(self, step: int) -> None:
        """Let later runs on the saved weights, which are those of `step`, use their logits. Delete other steps'."""
        if self._is_plugin:
            return
        if step in self._weights_ids:
            self._model.link_logits(self._saved_to, self._weights_ids[step])
        for other_step in self._weights_ids.keys() - {0, step}:  # Step 0 belongs to the starting model.
            self.source_at(other_step).forget()
