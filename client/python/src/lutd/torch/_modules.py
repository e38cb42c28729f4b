"""Modules that stand in for `nn.Embedding` and `nn.EmbeddingBag`, for inference."""

import operator
from collections.abc import Callable
from typing import Any, Self

import torch

from .._choices import REDUCE
from .._errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from .._grid import decode_outside
from .._local_tables import BaseTable, LocalTable
from .._lookups import Reduce
from .._readers import AnyArray
from ._functions import gather_rows, pool
from ._handles import DTYPES, describe
from ._operators import Tensor


class _TableModule(torch.nn.Module):  # type: ignore[misc]
    """Treats a LocalTable as PyTorch does buffers: its rows, and any keys and default row.

    Such a table never changes, so a conversion or a load gives the module a new one. The rows of
    any other table are a daemon's: they are no part of the module's state, and cannot be converted.
    """

    def __init__(self, table: BaseTable | AnyArray, padding_idx: int | None) -> None:
        super().__init__()
        self.table = table if isinstance(table, BaseTable) else LocalTable(table)
        if len(shape := self.table.shape) != 2:
            raise InvalidArgumentError(f"a table of embeddings has two axes, not the shape {shape}")
        describe(self.table)  # Refuses records.
        if padding_idx is not None and self.table.key_dtype:
            padding_idx = operator.index(padding_idx)
        elif padding_idx is not None:
            if not -shape[0] <= operator.index(padding_idx) < shape[0]:
                raise InvalidArgumentError(
                    f"padding_idx is {padding_idx}, but the table has {shape[0]} rows"
                )
            padding_idx = operator.index(padding_idx) % shape[0]
        self.padding_idx = padding_idx

    @property
    def num_embeddings(self) -> int:
        return self.table.shape[0]

    @property
    def embedding_dim(self) -> int:
        _, layout = describe(self.table)
        return layout.row_shape[0]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":  # No lookup would read it.
            raise AttributeError(f"lutd's {type(self).__name__} has no weight; set its table")
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        try:
            return f"{self.num_embeddings}, {self.embedding_dim}{padding}"
        except NotFoundError:
            return f"deleted{padding}"

    @property
    def _weight_name(self) -> str:
        """Packed rows have a name of their own, so that nothing loads them as floats."""
        return f"{self.table.quantization}_weight" if self.table.quantization else "weight"

    def _state_shapes(self) -> dict[str, tuple[int, ...]]:
        shape = tuple(self.table._version().table.shape)
        default = {"default": shape[1:]} if self.table.has_default else {}
        keys = {"keys": shape[:1]} if self.table.key_dtype else {}
        return {self._weight_name: shape, **default, **keys}

    def _copy_state(self) -> dict[str, Tensor]:
        """The table's parts by name, as they are stored, on its device."""
        version, device = self.table._version(), self.table.device
        if not any(version.schema):  # This way, the rows never leave their device.
            return {"weight": self.table.gather(torch.arange(self.num_embeddings, device=device))}
        rows, default, keys = version.read_parts()
        stored = DTYPES[version.table.dtype]  # Narrow floats were widened.
        state = {self._weight_name: torch.from_numpy(rows).to(device, stored)}
        if default is not None:
            state["default"] = torch.from_numpy(default).to(device, stored)
        if keys is not None:
            state["keys"] = torch.from_numpy(keys).to(device)
        return state

    def _replace_table(self, state: dict[str, Tensor]) -> None:
        self.table = LocalTable(
            state[self._weight_name],
            keys=state.get("keys"),
            default=state.get("default"),
            packed=self.table.quantization,
            grid=self.table.grid,
            outside=decode_outside(self.table._version().grid.outside),
        )

    def _no_rows(self) -> Tensor:
        """An empty tensor of the table's dtype, on its device."""
        _, layout = describe(self.table)
        return torch.empty(0, dtype=layout.dtype, device=self.table.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """`to`, `half`, `cuda` and their like all come here."""
        old = self._no_rows()
        new = fn(old)
        if (new.dtype, new.device) != (old.dtype, old.device):
            if not isinstance(self.table, LocalTable):
                raise FailedPreconditionError(
                    f"a followed table of {old.dtype} on {old.device} cannot become {new.dtype} on "
                    f"{new.device}; put it in that dtype, and follow it on that device"
                )
            if self.table.quantization and new.dtype != old.dtype:
                raise FailedPreconditionError(
                    f"a quantised table gives {old.dtype}, and cannot become {new.dtype}; "
                    "convert the other modules, and this one's results"
                )
            self._replace_table(
                {
                    name: part.to(new.device)
                    if name == "keys" or self.table.quantization
                    else fn(part)
                    for name, part in self._copy_state().items()
                }
            )
        return super()._apply(fn, recurse)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *rest: Any) -> None:
        super()._save_to_state_dict(destination, prefix, *rest)
        if isinstance(self.table, LocalTable):
            destination.update((prefix + name, part) for name, part in self._copy_state().items())

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        reports = missing_keys, unexpected_keys, error_msgs
        super()._load_from_state_dict(state_dict, prefix, local_metadata, strict, *reports)
        if not isinstance(self.table, LocalTable):
            return
        is_assigned = local_metadata.get("assign_to_params_buffers", False)
        shapes, like, loaded = self._state_shapes(), self._no_rows(), {}
        for name, shape in shapes.items():
            if (key := prefix + name) not in state_dict:
                missing_keys.append(key)
                continue
            if key in unexpected_keys:  # PyTorch expects only parameters and buffers.
                unexpected_keys.remove(key)
            if not torch.is_tensor(new := state_dict[key]) or new.shape != shape:
                given = tuple(new.shape) if torch.is_tensor(new) else type(new).__name__
                error_msgs.append(f"size mismatch for {key}: {given} is not {shape}")
                continue
            # In another dtype, keys and packed rows would mean something else.
            dtype = new.dtype if name == "keys" or self.table.quantization else like.dtype
            loaded[name] = new.detach() if is_assigned else new.detach().to(like.device, dtype)
        # Rows must neither meet the keys of other rows, nor lose their own and go by position.
        loses_keys = prefix + "keys" in state_dict and "keys" not in shapes
        if loaded.keys() == shapes.keys() and not loses_keys:
            self._replace_table(loaded)


def _frozen(embeddings: Tensor, freeze: bool, max_norm: float | None) -> Tensor:
    if not freeze:
        raise InvalidArgumentError("a table has no gradient, so freeze must be True")
    if max_norm is not None:
        raise InvalidArgumentError("a lookup cannot apply max_norm; renormalise the rows first")
    return embeddings.detach()


def _check_plain(module: Any, kind: Any) -> None:
    """Refuses a module that may give anything but what PyTorch's class would."""
    if getattr(getattr(module, "forward", None), "__func__", None) is not kind.forward:
        raise InvalidArgumentError(
            f"{type(module).__name__} does not have the forward of nn.{kind.__name__}"
        )
    if module._forward_hooks or module._forward_pre_hooks:
        raise InvalidArgumentError("the module has forward hooks, which would be lost")


class Embedding(_TableModule):
    """`nn.Embedding` on a table, or on a copy of an array.

    As there, `padding_idx` changes no result.
    """

    def __init__(self, table: BaseTable | AnyArray, padding_idx: int | None = None) -> None:
        super().__init__(table, padding_idx)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """As PyTorch's. The last three change no result of a frozen table without `max_norm`."""
        return cls(_frozen(embeddings, freeze, max_norm), padding_idx)

    @classmethod
    def from_module(cls, module: Any) -> Self:
        """Copies an `nn.Embedding`."""
        _check_plain(module, torch.nn.Embedding)
        return cls(_frozen(module.weight, True, module.max_norm), module.padding_idx)

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_nested:
            return gather_rows(self.table, input, "assert", refuse_negative=True)
        _check_jagged(input)
        rows = gather_rows(self.table, input.values(), "assert", refuse_negative=True)
        return torch.nested.nested_tensor_from_jagged(
            rows,
            input.offsets(),
            min_seqlen=input._maybe_min_seqlen,
            max_seqlen=input._maybe_max_seqlen,
        )


class EmbeddingBag(_TableModule):
    """`nn.EmbeddingBag` on a table, or on a copy of an array."""

    def __init__(
        self,
        table: BaseTable | AnyArray,
        mode: Reduce = "mean",
        padding_idx: int | None = None,
        include_last_offset: bool = False,
        skip_absent: bool = False,
    ) -> None:
        super().__init__(table, padding_idx)
        if mode not in REDUCE.numbers:
            raise InvalidArgumentError(f"mode must be one of {tuple(REDUCE.numbers)}, not {mode!r}")
        self.mode = mode
        self.include_last_offset = include_last_offset
        self.skip_absent = skip_absent

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: Reduce = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """As PyTorch's. `norm_type`, `scale_grad_by_freq` and `sparse` change no result here."""
        return cls(_frozen(embeddings, freeze, max_norm), mode, padding_idx, include_last_offset)

    @classmethod
    def from_module(cls, module: Any) -> Self:
        """Copies an `nn.EmbeddingBag`."""
        _check_plain(module, torch.nn.EmbeddingBag)
        rows = _frozen(module.weight, True, module.max_norm)
        return cls(rows, module.mode, module.padding_idx, module.include_last_offset)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        weights, include_last_offset = per_sample_weights, self.include_last_offset
        if weights is not None and self.mode != "sum":
            raise NotImplementedError(f"per_sample_weights need the mode 'sum', not {self.mode!r}")
        if weights is not None and weights.shape != input.shape:
            raise InvalidArgumentError("per_sample_weights must have the shape of the input")
        if input.dim() != (2 if offsets is None else 1):
            raise InvalidArgumentError("the input has two axes and no offsets, or one and offsets")
        if input.is_nested:
            _check_jagged(input)
            input, offsets, include_last_offset = input.values(), input.offsets(), True
            weights = None if weights is None else weights.values()
        return pool(
            self.table,
            input,
            offsets=offsets,
            weights=weights,
            reduce=self.mode,
            skip_absent=self.skip_absent,
            padding_idx=self.padding_idx,
            include_last_offset=include_last_offset,
        )


def _check_jagged(nested: Tensor) -> None:
    if nested.layout != torch.jagged or nested.dim() != 2 or nested.lengths() is not None:
        raise InvalidArgumentError("a nested input is jagged and contiguous, and has two axes")
