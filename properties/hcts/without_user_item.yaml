# Table 2, HCTS w/o u-i.
model: HCTS
transfer_tasks: [user_user, item_item]
