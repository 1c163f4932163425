"""Fitted models as records of arrays. A model file stores them, and they need no scikit-learn."""
