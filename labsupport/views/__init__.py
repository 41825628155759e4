"""Data in, picture out. Nothing here talks to a broker, and matplotlib loads on first use."""

from labsupport.views.charts import bars, counters, progress, sweep
from labsupport.views.grid import delivery_matrix, matrix
from labsupport.views.journey import journey
from labsupport.views.scorecard import scorecard
from labsupport.views.sequence import sequence
from labsupport.views.style import Picture
from labsupport.views.timeline import timeline
from labsupport.views.widget import playground

__all__ = [
    "Picture",
    "bars",
    "counters",
    "delivery_matrix",
    "journey",
    "matrix",
    "playground",
    "progress",
    "scorecard",
    "sequence",
    "sweep",
    "timeline",
]
