# Amazon Game for users known only from Video, as split for CDRIB.
# Each test row is ranked against 999 uniform negatives, and the mean is over rows.
dataset: game-cdrib
benchmark_filename: [train, valid, test]
source_dataset: video-cdrib
remove_twins: false  # the records keep them
eval_args: {order: RO, mode: expected999, scores_new_users: true}
metrics: [Hit, NDCG]
