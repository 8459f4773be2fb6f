# For a target whose rows say little about a user's taste. The symmetric normalisation leaves a
# user's own embedding, through which transfer works, a larger share of their vector.
model: HCTS
degree_exponents: [0.5, 0.5]
contrastive_weight: 0.05
learning_rate: 0.002
layer_weights: [0.5, 1, 0.2, 3.5]
init_std: 0.003
