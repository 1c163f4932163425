"""Comparing samplers, and models, over paired seeds at equal budgets."""
