# Table 2, HCTS w/o t-s.
model: HCTS
transfer_directions: [source_to_target]
