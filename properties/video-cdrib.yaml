# Amazon Video for users known only from Game, as split for CDRIB.
# Each test row is ranked against 999 uniform negatives, and the mean is over rows.
dataset: video-cdrib
benchmark_filename: [train, valid, test]
source_dataset: game-cdrib
remove_twins: false  # the records keep them
eval_args: {order: RO, mode: expected999, scores_new_users: true}
metrics: [Hit, NDCG]
