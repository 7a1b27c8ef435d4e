"""Making candidate partitions and comparing them."""
