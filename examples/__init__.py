"""Short programs that the manual refers to."""
