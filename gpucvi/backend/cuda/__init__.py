"""The primitives in CuPy and CUDA C++. The docstrings of their CPU twins bind them."""
