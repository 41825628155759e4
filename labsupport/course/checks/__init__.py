"""One module a lesson, named after its number. Each check judges what the broker saw."""
