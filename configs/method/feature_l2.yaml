_target_: picca.methods.feature_l2.FeatureL2
name: feature_l2
weight: 1.0
