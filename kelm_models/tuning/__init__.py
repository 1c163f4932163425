"""Search spaces, fast cross-validation and the estimators that tune themselves."""
