"""The pieces of HGCF and HICF, and of each half of HCTS. docs/models.md has their equations."""
