# Not run. Strong generalisation, with about 10,000 users each for validation and test.
dataset: ml-20m
min_rating: 4
user_inter_num_interval: "[5,inf)"
eval_args:
  split: {strong: 0.146}
