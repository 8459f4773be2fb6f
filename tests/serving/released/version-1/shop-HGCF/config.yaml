model: HGCF
seed: 0
source_domain:
  data_path: /data
  data: <DataFrame>
target_domain:
  data_path: /data
  data: <DataFrame>
valid_data: null
test_data: null
test_negatives: null
user_link_file_path: null
item_link_file_path: <DataFrame>
remove_twins: true
merge_domains: true
epochs: 2
train_epochs: null
stopping_step: 10
eval_step: 1
train_batch_size: 16
max_epoch_steps: null
overlap_batch_size: 100
train_neg_sample_args:
  distribution: uniform
  sample_num: 1
  alpha: 1.0
  dynamic: false
  candidate_num: 0
learner: rsgd
learning_rate: 0.0005
learning_rate_decay: 1.0
momentum: 0.9
weight_averaging: 0.99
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
- 0.55
- 0.35
init_std: 0.03
curvature: 1.0
ranking_loss: margin
margin: 0.3
softmax_temperature: 0.1
shared_negatives: 128
loss_average: all
user_balance: 0.9
row_balance: 0.0
