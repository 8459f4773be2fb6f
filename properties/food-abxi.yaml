# Amazon Food beside Kitchen, as prepared for ABXI: find the last of a user's events in both, where it is in Food.
# It is ranked against 999 unseen Food items. A row's time is its place among its user's.
dataset: food-abxi
benchmark_filename: [train, valid, test]
source_dataset: kitchen-abxi
remove_twins: false  # the records keep them
eval_args: {order: TO, mode: expected999, valid_is_input: true, scores_new_users: true}
metrics: [Hit, NDCG]
