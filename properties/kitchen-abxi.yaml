# Amazon Kitchen beside Food, as prepared for ABXI: find the last of a user's events in both, where it is in Kitchen.
# It is ranked against 999 unseen Kitchen items. A row's time is its place among its user's.
dataset: kitchen-abxi
benchmark_filename: [train, valid, test]
source_dataset: food-abxi
remove_twins: false  # the records keep them
eval_args: {order: TO, mode: expected999, valid_is_input: true, scores_new_users: true}
metrics: [Hit, NDCG]
