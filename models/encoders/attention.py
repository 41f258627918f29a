"""Self-attention over windows that lie end to end."""

import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch


def attend(qkv: Tensor, batch: Batch, dropout: float) -> Tensor:
    """[T, 3, heads, H / heads] to [T, H]. Each window sees only itself."""
    if not qkv.is_cuda:
        runs = qkv.split([count * length for count, length in batch.runs])
        outputs = [_dense(run.unflatten(0, shape), None, dropout) for run, shape in zip(runs, batch.runs, strict=True)]
        return torch.cat([output.flatten(0, 1) for output in outputs])
    # On a GPU a kernel for each length would cost more than the arithmetic.
    if qkv.dtype == torch.bfloat16 and not dropout and qkv.size(-1) % 8 == 0:
        from torch.nn.attention.varlen import varlen_attn  # It imports PyTorch's compiler, which takes a second.

        longest = max(batch.lengths)
        return varlen_attn(*qkv.unbind(1), batch.edges, batch.edges, longest, longest).flatten(1)  # type: ignore[union-attr,call-arg,arg-type]
    return _dense(batch.pad(qkv), batch.mask[:, None, None], dropout).flatten(0, 1)[batch.places]


def _dense(qkv: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """[B, L, 3, heads, H / heads] to [B, L, H]."""
    q, k, v = parts = qkv.permute(2, 0, 3, 1, 4)
    if qkv.is_cuda:
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout).transpose(1, 2).flatten(2)
    # On a CPU, plain products beat the fused kernel at these lengths, most of all in the backward pass.
    with torch.autocast("cpu", enabled=False):
        q, k, v = (parts.float() if qkv.requires_grad else parts).contiguous()
        weights = (q @ k.transpose(-1, -2)).mul_(q.size(-1) ** -0.5).softmax(-1)
        return (nn.functional.dropout(weights, dropout) @ v).to(qkv.dtype).transpose(1, 2).flatten(2)
