# ML-1M under the protocol that the HAE paper applies to ML-20M and Netflix.
dataset: ml-1m
min_rating: 4
user_inter_num_interval: "[5,inf)"
protocol: strong
