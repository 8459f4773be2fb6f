"""The pieces of PolarAE. docs/models.md has their equations."""
