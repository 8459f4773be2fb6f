# HCTS as the paper's text gives it. What the text leaves open follows the authors' released settings.
model: HCTS
layer_weights: skip_gcn
degree_exponents: [1, 0]
margin: 0.1
shared_negatives: 0
loss_average: all
user_balance: 0
weight_averaging: 0
learning_rate: 1e-4
stopping_step: 30
row_balance: 0
curvature: 1
user_embeddings: true
radius: free
embedding_size: 64
fold_in_weight: 0
batch_by_user: false
train_batch_size: 4096
epochs: 300
eval_step: 1
