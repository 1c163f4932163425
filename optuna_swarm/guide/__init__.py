"""The surrogate that picks one of the candidates that a method draws."""
