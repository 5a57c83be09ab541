# The mini schedule under another name, so that the demo runs a method's own defaults and not tuned/mini's.
defaults: [mini, _self_]

name: demo
