# For `compare`: PolarAE against its flat twin, with the same trials for both. Give a data pair first.
# On a sphere, cosine and Euclidean distance rank alike, so one twin stands for both.
seeds: [0, 1, 2]
trials: 6
baselines: none
epochs: 18
eval_step: 6
sampled_items: 1024
link_weight: 0  # the links would hide what the geometry does
variants:
  curved 8: {model: PolarAE, embedding_size: 8}
  flat 8: {model: PolarAE, embedding_size: 8, radius: 0}
  curved 16: {model: PolarAE, embedding_size: 16}
  flat 16: {model: PolarAE, embedding_size: 16, radius: 0}
  curved 64: {model: PolarAE, embedding_size: 64}
  flat 64: {model: PolarAE, embedding_size: 64, radius: 0}
  curved 256: {model: PolarAE, embedding_size: 256}
  flat 256: {model: PolarAE, embedding_size: 256, radius: 0}
search_space:
  curved 8: &space {user_balance: null, link_weight: null}
  flat 8: *space
  curved 16: *space
  flat 16: *space
  curved 64: *space
  flat 64: *space
  curved 256: *space
  flat 256: *space
