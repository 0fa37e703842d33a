"""Adapters for predictors and for river."""
