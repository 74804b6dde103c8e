"""Algorithms and the run's state machine: no I/O, and no knowledge of the task."""
