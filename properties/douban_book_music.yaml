# The HCTS paper's Douban Book → Music, filtered to the sizes of its Table 4.
source_domain:
  dataset: DoubanBook
target_domain:
  dataset: DoubanMusic
min_rating: 3
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"
