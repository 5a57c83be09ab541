# @package _global_
label: concept_local
method:
  granularity: concept
