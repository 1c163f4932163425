"""Everything that turns the engine into an Optuna sampler: distributions, trials and replay."""
