# For `compare`: the HCTS paper's Tables 1 to 3, with the strong simple baselines that it lacks.
# Give a data pair first, as in --config_files="properties/douban_book_music.yaml properties/hcts_paper.yaml"
seeds: [0, 1, 2, 3, 4]
trials: 12
reference: HCTS
models: [HCTS, PolarAE, CoNet, CCDR, LightGCN, HGCF, HICF, GCF, BiTGCF, DTCDR, DeepAPF, CMF, CLFM, EMCDR, ART-CAT,
         HAE, SLIM, CrossEASE]
variants:
  HGCF-merge: {model: HGCF, tuned_as: HGCF, merge_domains: true}
  HCTS-share: {model: HCTS, tuned_as: HCTS, share_curvature: true}
  HCTS-Euc: {model: HCTS, tuned_as: HCTS, geometry: euclidean}
  HCTS w/o s-t: {model: HCTS, tuned_as: HCTS, transfer_directions: [target_to_source]}
  HCTS w/o t-s: {model: HCTS, tuned_as: HCTS, transfer_directions: [source_to_target]}
  HCTS w/o u-u: {model: HCTS, tuned_as: HCTS, transfer_tasks: [user_item, item_item]}
  HCTS w/o u-i: {model: HCTS, tuned_as: HCTS, transfer_tasks: [user_user, item_item]}
  HCTS w/o i-i: {model: HCTS, tuned_as: HCTS, transfer_tasks: [user_user, user_item]}
  HCTS w/o center: {model: HCTS, tuned_as: HCTS, calibration_weight: 0}
  HCTS w/o contrast: {model: HCTS, tuned_as: HCTS, contrastive_weight: 0}
  HCTS w/o fold-in: {model: HCTS, tuned_as: HCTS, fold_in_weight: 0}
