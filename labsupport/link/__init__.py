"""The faulty link between a client and the broker."""
