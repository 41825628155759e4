"""The method behind every timing, and the confirm strategies under a clock."""
