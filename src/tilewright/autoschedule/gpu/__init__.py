"""The rules for a GPU. Each stage that is stored becomes one launch, with whatever is computed inside it."""
