"""Hyperbolic geometry as plain functions of tensors.

One convention holds everywhere: `c > 0`, and the sectional curvature is −c.
"""
