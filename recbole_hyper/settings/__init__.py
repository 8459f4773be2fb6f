"""Typed settings: what may be set, how files and flags combine, and what a mistake is told."""
