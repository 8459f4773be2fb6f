# Amazon Toys, as prepared for S3-Rec: find each user's last item among all unseen ones.
# The records use no tags. To use them, add --item_data=true
dataset: toys-s3rec
protocol: next_item
metrics: [Hit, NDCG]
