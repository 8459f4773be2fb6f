# Not run. Strong generalisation, with about 40,000 users each for validation and test.
# The data is not fetched. Put it at dataset/netflix/netflix.inter with user, item and rating columns
# only, which keeps it under the reader's size limit.
dataset: netflix
min_rating: 4
user_inter_num_interval: "[5,inf)"
eval_args:
  split: {strong: 0.173}
