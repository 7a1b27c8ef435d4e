"""Plots and the HTML page. This package knows only arrays and tables."""
