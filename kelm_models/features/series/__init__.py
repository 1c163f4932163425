"""Time series: their steps, their history, and the features that a forecast reads from it."""
