"""The search structure, and the engines that answer its searches."""
