"""Running on a GPU, whichever driver it has."""
