"""Running tasks on shared data, here or on an executor, and keeping the finished ones.

Callers use only `runner.Runner`.
"""
