"""Models that follow scikit-learn and know nothing of Optuna."""
