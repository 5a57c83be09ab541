# @package _global_
label: half_templates
method:
  anchor:
    templates: 0.5
