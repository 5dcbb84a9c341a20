"""From logits to answers to scores. Nothing here imports torch."""
