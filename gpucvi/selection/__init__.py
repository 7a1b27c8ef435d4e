"""Choosing a clustering."""
