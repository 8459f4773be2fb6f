# Table 2, HCTS-Euc: no exponential map, and cosine similarity.
model: HCTS
geometry: euclidean
