"""Reading images, and segmenting them by value."""
