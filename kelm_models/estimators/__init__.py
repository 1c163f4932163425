"""scikit-learn estimators. Each validates its input and fits a predictor; none uses Optuna."""
