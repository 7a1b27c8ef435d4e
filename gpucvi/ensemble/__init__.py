"""Merging many partitions into one."""
