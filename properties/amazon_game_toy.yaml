# Unfiltered. docs/data.md says where the files come from.
source_domain:
  dataset: AmazonVideoGame
target_domain:
  dataset: AmazonToy
