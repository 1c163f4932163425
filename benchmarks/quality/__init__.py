"""How many trials each sampler needs, on synthetic functions and on real tuning tasks."""
