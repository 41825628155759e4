"""Speed is measured here, and never asserted in a test. docs/performance.md has the figures."""
