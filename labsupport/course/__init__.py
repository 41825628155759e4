"""The workspace, the exercises and the classroom."""
