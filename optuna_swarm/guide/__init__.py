"""The archive of results, and the surrogate that picks one of a method's candidates."""
