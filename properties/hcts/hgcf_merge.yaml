# Table 2, HGCF-merge: HGCF on one graph of both domains.
model: HGCF
merge_domains: true
