"""Searching a model's inputs for designs that meet aims and limits."""
