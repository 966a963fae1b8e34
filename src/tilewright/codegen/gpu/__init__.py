"""Loop IR as the C of a GPU: one printer, and a table for each dialect."""
