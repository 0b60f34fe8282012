"""What `copy` and `pickle` do with a Tensor."""

import copy
from typing import Any, cast


class Copying:
    __slots__ = ()

    def __getstate__(self: Any) -> dict[str, Any]:
        """A pickle holds the value, and leaves the graph behind."""
        self._notify("leave")
        attributes, slots = cast(Any, object.__getstate__(self))  # a subclass may add to both
        return {
            **(attributes or {}),
            **{key: slots[key] for key in slots.keys() - {"_lent", "node", "serial", "unlabelled"}},
            "_value": self._read(),
            "_grad": None if self._grad is None or self.node else self._grad.detach(),
            "requires_grad": self.requires_grad and self.node is None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        from .tensor import wrap

        wrap(None, blank=self)
        for key, value in state.items():
            setattr(self, key, value)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        """The copy of a leaf is a new leaf. That of a tracked result stays in the graph."""
        if self.requires_grad and self.node is not None:
            return self.copy()
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __copy__(self) -> Any:
        return self.__deepcopy__({})
