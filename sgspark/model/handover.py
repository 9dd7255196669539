"""A model as other libraries' objects. They are imported only here, and only when they are asked for."""

from typing import TYPE_CHECKING, Any

from sgspark.errors import InputError

if TYPE_CHECKING:
    import torch
    from gensim.models import KeyedVectors

    from sgspark.model.embeddings import Embeddings


def to_torch(model: "Embeddings", freeze: bool = True, **options: Any) -> "torch.nn.Embedding":
    """A layer with a copy of the vectors; `get_index` gives a word's row. `options` go to `from_pretrained`."""
    import torch

    return torch.nn.Embedding.from_pretrained(torch.tensor(model.vectors), freeze=freeze, **options)


def to_gensim(model: "Embeddings") -> "KeyedVectors":
    """A copy of the words, counts and vectors."""
    try:
        from gensim.models import KeyedVectors
    except ImportError as error:
        raise InputError(f"to_gensim needs gensim ({error}): pip install gensim") from None
    keyed = KeyedVectors(model.dim)
    keyed.index_to_key = list(model.words)
    keyed.key_to_index = dict(model.key_to_index)
    keyed.next_index = len(model)
    keyed.vectors = model.vectors.copy()
    keyed.expandos["count"] = model.counts.copy()
    return keyed
