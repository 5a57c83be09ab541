# @package _global_
# picca_plus's, chosen on validation rows of mini_mtil, on the lite backbone.
method:
  lambda_embeddings: 1.5
  lambda_layers: 500
