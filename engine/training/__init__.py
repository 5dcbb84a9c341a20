"""The training loop, and the parts that methods share: batches, losses, the backward pass and the optimizer."""
