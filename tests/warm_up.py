"""Importing this does once what every toy run would do again. Forked test processes inherit it."""

import gc
from functools import cache

import torch._dynamo  # noqa: F401  (the first optimiser would import it)
from open_clip import factory

from picca.models.adapters import AdapterSettings
from picca.models.backbones import BackboneSettings, load_backbone
from picca.models.encoder import DualEncoder
from tests import runs  # noqa: F401

factory.SimpleTokenizer = cache(factory.SimpleTokenizer)  # building it is a sixth of a toy run
# peft and open_clip import more when they are first used.
DualEncoder(load_backbone(BackboneSettings(model="picca-debug", pretrained="random")), AdapterSettings())
gc.collect()
gc.freeze()  # each run begins with a collection, which would otherwise walk through every library's objects
