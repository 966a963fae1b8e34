"""The auto-scheduler: its tasks, logs and options, over `tilewright.search`."""
