"""A map over an executor, and checkpoints. `runner.Runner` is the way in."""
