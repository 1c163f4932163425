"""Forecasts of real series, beside a seasonal repeat, AutoETS, ridge and LightGBM."""
