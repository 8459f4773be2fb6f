format_version: 2
model: HCTS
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
stopping_step: 15
eval_step: 1
train_batch_size: 4096
max_epoch_steps: 32
overlap_batch_size: 100
train_neg_sample_args:
  distribution: uniform
  sample_num: 1
  alpha: 1.0
  dynamic: false
  candidate_num: 0
learner: adam
learning_rate: 0.0007
learning_rate_decay: 1.0
momentum: 0.0
weight_averaging: 0.995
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
  scores_new_users: false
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
embedding_size: 4
n_layers: 3
layer_weights: null
degree_exponents:
- 0.48
- 0.2
init_std: 0.01
curvature: 0.5
ranking_loss: margin
margin: 0.3
softmax_temperature: 0.1
shared_negatives: 128
loss_average: active
user_balance: 0.8
row_balance: 0.5
geometry: hyperbolic
share_curvature: false
transfer_directions:
- source_to_target
- target_to_source
transfer_tasks:
- user_user
- user_item
- item_item
contrastive_weight: 0.005
contrastive_temperature: 0.1
contrastive_users: 128
contrastive_negatives: 32
calibration_weight: 0.01
fold_in_neighbours: 100
fold_in_temperature: 0.1
link_weight: 0.0
