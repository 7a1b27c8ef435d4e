"""Making candidate partitions with `sweep`, and scoring them with `evaluate` and the scorers."""
