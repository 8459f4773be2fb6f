# Table 2, HCTS w/o u-u.
model: HCTS
transfer_tasks: [user_item, item_item]
