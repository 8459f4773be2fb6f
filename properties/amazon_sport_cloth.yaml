# Unfiltered. docs/data.md says where the files come from.
source_domain:
  dataset: AmazonSport
target_domain:
  dataset: AmazonCloth
