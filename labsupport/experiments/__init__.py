"""Worker processes, the faulty link, the ledger and measured runs."""
