"""The lessons, the learner's copies of them, and the checking of exercises."""
