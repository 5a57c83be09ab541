# @package _global_
label: default_template
method:
  anchor:
    templates: 0
