# The HAE paper's ML-1M protocol: each user's latest rating against 99 negatives.
# For the published negatives, add --test_negatives=ml-1m.test.negative
dataset: ml-1m
protocol: leave_one_out
