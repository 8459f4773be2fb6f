# Gowalla, as split for NGCF and LightGCN. All unseen items are ranked.
# It has no validation file, so those rows come from the training file. The tested model learns from all of it.
dataset: gowalla-ngcf
benchmark_filename: [train, test]
protocol: random
retrain: true
metrics: [Recall, NDCG]
topk: [10, 20]
valid_metric: NDCG@20
