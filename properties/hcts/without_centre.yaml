# Table 2, HCTS w/o center.
model: HCTS
calibration_weight: 0
