"""Reading, splitting and writing tables."""
