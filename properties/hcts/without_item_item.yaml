# Table 2, HCTS w/o i-i.
model: HCTS
transfer_tasks: [user_user, user_item]
