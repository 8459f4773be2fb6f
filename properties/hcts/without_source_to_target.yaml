# Table 2, HCTS w/o s-t.
model: HCTS
transfer_directions: [target_to_source]
