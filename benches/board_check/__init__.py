"""What scripts/check-board runs. It may import only the standard library, so that it works without a network."""
