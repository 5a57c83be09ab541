"""The texts that have been embedded under the present weights."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

MAX_BYTES = 2**29  # over the routes that are not in use. A router may take a new route for every batch.


class TextCache:
    """Texts with equal tokens share one embedding, so that they tie exactly whatever their batches."""

    def __init__(self, tokenize: Callable[[list[str]], Tensor]) -> None:
        self._tokenize = tokenize
        self._first_with_tokens: dict[bytes, str] = {}
        self._stand_ins: dict[str, str] = {}  # for each text, the first one that had its tokens
        self._by_route: dict[Hashable, dict[str, Tensor]] = {}  # the latest used last

    def embeddings(
        self, texts: Sequence[str], route: Hashable, embed: Callable[[list[str]], Tensor]
    ) -> Tensor:
        """[texts, d]. `embed` is given those that `route` has not yet embedded, the shortest first."""
        stand_ins = self._stand_ins_for(texts)
        known = self._by_route.pop(route, {})
        self._forget_old_routes()
        self._by_route[route] = known
        if new := sorted((text for text in dict.fromkeys(stand_ins) if text not in known), key=len):
            known.update(zip(new, embed(new), strict=True))
        return torch.stack([known[text] for text in stand_ins])

    def _stand_ins_for(self, texts: Sequence[str]) -> list[str]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._stand_ins]:
            for text, tokens in zip(new, self._tokenize(new).numpy(), strict=True):
                self._stand_ins[text] = self._first_with_tokens.setdefault(tokens.tobytes(), text)
        return [self._stand_ins[text] for text in texts]

    def _forget_old_routes(self) -> None:
        total = 0
        for route, known in reversed(list(self._by_route.items())):
            total += len(known) * next(iter(known.values())).nbytes if known else 0
            if total > MAX_BYTES:
                del self._by_route[route]
