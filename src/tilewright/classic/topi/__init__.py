"""`topi`: its operators over `tilewright.ops`, its helpers, and the NumPy references that its tests use."""
