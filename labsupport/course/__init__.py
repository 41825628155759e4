"""Lesson content that is too long for a cell: the clinic and the capstone."""
