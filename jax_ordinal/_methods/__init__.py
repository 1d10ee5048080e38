"""The estimators. Each turns observations into a `Draft`."""
