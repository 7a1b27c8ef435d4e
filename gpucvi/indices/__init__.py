"""Validity indices, one module a family."""
