"""The data spine: typed rows, the logs that they form, and their split.

It knows nothing of files or RecBole.
"""
