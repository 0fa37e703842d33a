"""Matches predictions with their labels."""
