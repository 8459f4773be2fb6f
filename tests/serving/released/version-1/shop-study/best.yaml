model: CrossKNN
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
item_link_file_path: null
remove_twins: true
merge_domains: false
epochs: 300
train_epochs: null
stopping_step: 10
eval_step: 1
train_batch_size: 1073741824
max_epoch_steps: null
overlap_batch_size: 100
train_neg_sample_args:
  distribution: uniform
  sample_num: 1
  alpha: 1.0
  dynamic: false
  candidate_num: 0
learner: adam
learning_rate: 0.001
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
  order: TO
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
show_progress: true
checkpoint_dir: /saved
neighbours: 400
input_exponent: 0.7
user_exponent: 0.6
output_exponent: 0.25
source_weight: 0.2
