"""AutoTVM: its spaces, templates, logs and tuners, over `tilewright.search`."""
