"""The base of features and estimators: scikit-learn's parameter protocol, without its import time."""

from dataclasses import dataclass, field, fields
from typing import Any, Self, dataclass_transform


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Parametrized:
    """Each subclass is a dataclass. Its parameters are the constructor's; what it learns is `field(init=False)`."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False)(cls)

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}  # type: ignore[arg-type]

    def set_params(self, **params: Any) -> Self:
        """Changes the parameters in place, and forgets all that was learned or derived from them."""
        self.__dict__ = vars(self.clone(**params))
        return self

    def clone(self, **changes: Any) -> Self:
        """An unfitted copy."""
        return type(self)(**self.get_params() | changes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.get_params().items())})"
