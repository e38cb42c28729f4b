"""Lookups in local tables as PyTorch's operators and modules, which `torch.compile` can trace.

embedding = lutd.torch.Embedding(client.follow("items")["items"])
rows = torch.compile(embedding, fullgraph=True)(indices)
"""

from ._functions import find, gather, interp, isin, pool
from ._modules import Embedding, EmbeddingBag

__all__ = ["Embedding", "EmbeddingBag", "find", "gather", "interp", "isin", "pool"]
