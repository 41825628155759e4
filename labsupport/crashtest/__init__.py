"""Faults against any program, on a private broker. docs/your-own-system.md is the manual."""

from labsupport.crashtest.consuming import consumer
from labsupport.crashtest.publishing import publisher
from labsupport.crashtest.report import CrashReport, DrillResult

__all__ = ["CrashReport", "DrillResult", "consumer", "publisher"]
