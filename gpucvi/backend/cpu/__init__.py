"""The primitives in numba. Their signatures and docstrings bind the CUDA twins too."""
