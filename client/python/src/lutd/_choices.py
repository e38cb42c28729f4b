"""The options that are enums on the wire, and strings here."""

from ._errors import InvalidArgumentError
from ._protos import enum_names


class Choice:
    def __init__(self, option: str, enum: str, prefix: str) -> None:
        self._option = option
        self.names = {number: name for number, name in enum_names(enum, prefix).items() if number}
        self.numbers = {name: number for number, name in self.names.items()}

    def number_of(self, name: str) -> int:
        if not (isinstance(name, str) and name in self.numbers):
            raise InvalidArgumentError(
                f"{self._option} must be one of {tuple(self.numbers)}, not {name!r}"
            )
        return self.numbers[name]


MODE = Choice("mode", "GatherMode", "GATHER_MODE_")
REDUCE = Choice("reduce", "Reduce", "REDUCE_")
METHOD = Choice("method", "InterpMethod", "INTERP_METHOD_")
OUTSIDE = Choice("outside", "Outside", "OUTSIDE_")
QUANTIZATION = Choice("quantize", "Quantization", "QUANTIZATION_")
