"""Running an open_clip transformer when only one token of its output is read."""

from typing import Any

import torch
from open_clip.transformer import QuickGELU, ResidualAttentionBlock
from torch import Tensor
from torch.nn.functional import silu

QUICK = 1.702


def is_plain(transformer: Any) -> bool:
    return all(type(block) is ResidualAttentionBlock for block in transformer.resblocks)


def pooled_output(transformer: Any, x: Tensor, position: Tensor, causal: bool) -> Tensor:
    """The output [N, width] at `position` [N]. The last block computes no other token's query or MLP."""
    *lower, last = transformer.resblocks
    for block in lower:
        x = _feed_forward(block, x + block.ls_1(block.attn(block.ln_1(x), causal=causal)))

    rows, context = torch.arange(len(x), device=x.device), last.ln_1(x)
    visible = (torch.arange(x.shape[1], device=x.device) <= position[:, None, None, None]) if causal else None
    attended = last.attn(context[rows, position, None], context, context, attn_mask=visible)
    return _feed_forward(last, x[rows, position] + last.ls_1(attended[:, 0]))


def _feed_forward(block: Any, x: Tensor) -> Tensor:
    mlp, normed = block.mlp, block.ln_2(x)
    if not isinstance(mlp.gelu, QuickGELU):
        return x + block.ls_2(mlp(normed))
    # x σ(ax) = silu(ax) / a, which keeps one wide tensor for the backward pass and not two.
    return x + block.ls_2(mlp.c_proj(silu(mlp.c_fc(normed).mul_(QUICK)).div_(QUICK)))
