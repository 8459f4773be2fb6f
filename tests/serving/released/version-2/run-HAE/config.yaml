format_version: 2
model: HAE
seed: 0
source_domain:
  data_path: /data
  data: <DataFrame>
  layout: rows
  min_rating: auto
target_domain:
  data_path: /data
  data: <DataFrame>
  layout: rows
  min_rating: auto
valid_data: null
test_data: null
test_negatives: null
user_link_file_path: null
item_link_file_path: null
item_data: null
title_col: null
shared_items: auto
sources_are_earlier: false
remove_twins: false
merge_domains: false
epochs: 2
train_epochs: null
stopping_step: 10
eval_step: 1
train_batch_size: 256
max_epoch_steps: null
overlap_batch_size: 100
train_neg_sample_args:
  distribution: uniform
  sample_num: 1
  alpha: 1.0
  dynamic: false
  candidate_num: 0
learner: adam
learning_rate: 0.002
learning_rate_decay: 1.0
momentum: 0.0
weight_averaging: 0.0
weight_decay: 0.0
clip_grad_norm: null
retrain: false
refit: false
eval_args:
  split:
    RS:
    - 0.8
    - 0.1
    - 0.1
  order: RO
  group_by: user
  mode:
    valid: full
    test: full
  valid_is_input: false
metrics:
- Recall
- MRR
- NDCG
- Hit
- Precision
topk:
- 10
valid_metric: null
max_valid_users: 50000
tail_ratio: 0.1
use_gpu: true
gpu_id: 0
reproducibility: true
show_progress: false
checkpoint_dir: /saved
latent_dimension: 4
activation: linear
reconstruction_loss: multinomial
dropout_prob: 0.55
input_exponent: 0.25
user_balance: 0.5
init_std: 0.005
link_weight: 0.0
recency: 0.0
curvature: auto
layer: mobius
