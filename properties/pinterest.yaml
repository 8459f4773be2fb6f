# Not run. Leave-one-out against 99 negatives, on the Pinterest files of He et al.'s NCF repository.
# The data is not fetched: put the two files in dataset/pinterest/.
data: dataset/pinterest/pinterest-20.train.rating
test_negatives: dataset/pinterest/pinterest-20.test.negative
user_col: 1
item_col: 2
