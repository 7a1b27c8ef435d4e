"""Running tasks here or on an executor, and keeping the finished ones."""
