"""The optimisers: arrays in, arrays out, always minimising, with no knowledge of Optuna."""
