"""The order in which training meets the dialogs."""

import random

from turnwise.engine.vls.learner import Draw


class Deck:
    """Dialogs' numbers, shuffled epoch after epoch. Processes shuffle alike and deal them out, so none runs dry."""

    def __init__(self, size: int, name: str, *, rank: int, processes: int) -> None:
        self.size, self._name, self._rank, self._processes = size, name, rank, processes
        self.dealt = 0  # to all processes together
        self._epoch: tuple[int, list[int]] = (-1, [])

    def deal(self, each: int) -> list[Draw]:
        first = self.dealt + self._rank * each
        self.dealt += self._processes * each
        return [Draw(self._number(at), random.Random(f"{self._name}/{at}")) for at in range(first, first + each)]

    def go_on(self, size: int, dealt: int) -> None:
        """Take up where a deck of `size` left off. One of another size was shuffled otherwise, and tells nothing."""
        self.dealt = dealt if size == self.size else 0

    def _number(self, place: int) -> int:
        epoch, index = divmod(place, self.size)
        if self._epoch[0] != epoch:
            self._epoch = epoch, random.Random(f"{self._name}/epoch {epoch}").sample(range(self.size), self.size)
        return self._epoch[1][index]
