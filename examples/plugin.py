"""An augmentation, a probe, a loss, a metric and a recipe. docs/plugins.md explains each.

export RQA_PLUGINS=examples/plugin.py
rqa run noisy --model MODEL --noise 0.02 --augment upper --loss smoothed

Every command that has flags for a recipe loads this file, so torch is imported only inside functions.
"""

import re
from typing import Literal

from pydantic import Field

from engine.augment import Change, Edit, editable_words
from engine.spec import FinetuneSpec, Recipe


def upper(passage, alpha, random, synonyms):
    """Put a share `alpha` of the words into capitals. Only a cased model can tell the difference."""
    words = editable_words(passage)
    return [Edit(word.start, word.end, word.text.upper()) for word in words if random.random() < alpha]


def polite(example, random, sources):
    """Put a polite opening before the question."""
    return Change(question=f"{random.choice(['Please tell me:', 'I wonder:'])} {example.question}")


def smoothed(output, smoothing=0.1):
    """Cross-entropy with label smoothing, for each window of a forward pass."""
    log_probs = output.logits.log_softmax(1)  # (windows, width, 2), and -inf past a window's end
    is_padding = log_probs.isinf()
    answer_log_probs = log_probs.gather(1, output.answers[:, None]).squeeze(1)  # (windows, 2)
    mean_log_probs = log_probs.masked_fill(is_padding, 0).sum(1) / (~is_padding).sum(1)  # (windows, 2)
    return -((1 - smoothing) * answer_log_probs + smoothing * mean_log_probs).mean(1)


def same_numbers(prediction, example, language):
    """100 if the prediction has exactly the numbers of a gold answer. F1 gives "12 May" half marks for "21 May"."""
    numbers = re.findall(r"\d+", prediction)
    golds = example.answers or [""]
    return 100 if any(numbers == re.findall(r"\d+", gold) for gold in golds) else 0


class NoisySpec(FinetuneSpec):
    """Fine-tune with noise on the word embeddings, which fades to nothing."""

    recipe: Literal["noisy"] = "noisy"
    noise: float = Field(0.01, ge=0, description="Standard deviation of the noise at the first step.")


def noisy(spec, setup):
    """Make the training method: standard fine-tuning, with noise added to the embeddings during each step."""
    import torch

    from engine.training.methods.supervised import Supervised

    embeddings = setup.reader.model.get_input_embeddings()

    class Noisy(Supervised):
        def step(self, steps_done):
            noise = spec.noise * (1 - steps_done / self.total_steps)

            def add_noise(module, token_ids, vectors):
                return vectors + noise * torch.randn_like(vectors)

            with embeddings.register_forward_hook(add_noise):
                result = super().step(steps_done)
            result.metrics["noise"] = noise
            return result

    return Noisy(spec, setup)


AUGMENTATIONS = {"upper": upper}
PROBES = {"polite": polite}
LOSSES = {"smoothed": smoothed}
METRICS = {"same_numbers": same_numbers}
RECIPES = [Recipe(NoisySpec, noisy)]
