# For `compare`: PolarAE's hyperbolic part against its flat twin, with the same trials for both. Give the data first.
# On a sphere, cosine and Euclidean distance rank alike, so one twin stands for both.
seeds: [0, 1, 2]
trials: 5
baselines: none
reference: flat
blend: none
embedding_size: 16
epochs: 24
eval_step: 24
variants:
  curved: {model: PolarAE}
  flat: {model: PolarAE, radius: 0}
search_space:
  curved: &temperature_alone {radius: null, user_balance: null, smoothing: null}
  flat: *temperature_alone
