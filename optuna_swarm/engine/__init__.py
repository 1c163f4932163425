"""A search over a box, with no knowledge of Optuna. Start reading at `optimizer.py`."""
