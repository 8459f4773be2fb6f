# The peer of PolarAE in benchmarks/: the best of six trials over the first three settings.
learning_rate: 0.00474
n_layers: 4
reg_weight: 0.00115
train_batch_size: 8192
dataset: AmazonCloth
epochs: 100
stopping_step: 2
