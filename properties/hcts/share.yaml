# Table 2, HCTS-share: one curvature for both domains.
model: HCTS
share_curvature: true
