"""Whole jobs: from settings to a trained, evaluated and saved model."""
