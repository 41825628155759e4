"""Processes that can be killed, the events that they record, and the ledger."""
