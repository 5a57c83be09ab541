# @package _global_
# Chosen on validation rows by `make study`.
method:
  lambda_embeddings: 1.5
  lambda_layers: 500
