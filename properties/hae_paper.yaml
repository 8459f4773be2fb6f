# For `compare`: the HAE paper's leave-one-out table. Give a data set first, such as properties/ml-1m.yaml.
seeds: [0]
trials: 8
topk: [1, 5, 10]
valid_metric: NDCG@10
metrics: [NDCG, Hit]
epochs: 50
eval_step: 2
stopping_step: 3
reference: HAE
models: [HAE, PolarAE, HVAE, AE, SLIM, iALS, NMF, PureSVD, EASE, CrossEASE]
variants:
  HAE (c = 1): {model: HAE, curvature: 1}
  HAE (HypLinear): {model: HAE, tuned_as: HAE, layer: hyplinear}
  HAE (HypLinear, c = 1): {model: HAE, tuned_as: "HAE (c = 1)", layer: hyplinear, curvature: 1}
  HVAE (c = 1): {model: HVAE, tuned_as: HVAE, curvature: 1}
  PolarAE: {model: PolarAE, tune: false, epochs: 32, eval_step: 8, stopping_step: 2}
