"""From typed columns to the matrices that models learn from: encoders, lags and splits."""
