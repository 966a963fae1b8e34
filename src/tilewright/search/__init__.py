"""Tuning one task: proposing schedules, measuring them, and keeping records."""
