# For `compare`: the HAE paper's strong generalisation, in which test users are absent from training.
# Give a data set first, such as properties/ml-20m.yaml.
seeds: [0, 1, 2]
trials: 8
topk: [50, 100]
valid_metric: NDCG@100
metrics: [NDCG, Recall]
epochs: 50
eval_step: 2
stopping_step: 3
reference: HAE
models: [HAE, PolarAE, HVAE, AE, SLIM, iALS, PureSVD, CrossEASE]
variants:
  HAE (c = 1): {model: HAE, curvature: 1}
