"""What every other layer stands on: errors, progress, limits, threads and compiled kernels."""
