"""Limits on what a search may write, as logits processors around a step function."""
