"""Checked rows and labels: validation, dataframes, `Dataset`, partitions and noise."""
