"""The models that ours are compared with. Each docstring states where it departs from its paper."""
