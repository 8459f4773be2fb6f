# For `compare`: PolarAE with its defaults against tuned baselines. Give a data pair first.
seeds: [0, 1, 2]
trials: 12
reference: PolarAE
models: [PolarAE, CrossKNN, CrossEASE]
variants:
  PolarAE: {model: PolarAE, tune: false}
