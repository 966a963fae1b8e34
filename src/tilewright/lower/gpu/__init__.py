"""What lowering adds for a GPU: launches, cooperation among threads, and the passes that make that safe."""
