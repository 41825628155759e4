"""Watch an experiment, and work out from what was seen where each message went."""
