"""Reading users' tables and writing results. This package knows only arrays and tables."""
