"""Loads the native core, if the package has one. Lanes and local tables need it."""

from importlib import resources
from typing import TYPE_CHECKING

__all__ = ["explain", "native", "why_no_lanes"]


def explain(error: ImportError, module: str, what: str) -> str:
    """Why a compiled module did not load. If the build left it out, it also left the reason."""
    if (excuse := resources.files("lutd") / f"{module}.missing").is_file():
        return f"lutd was built without its {what}: {excuse.read_text('utf-8')}"
    return f"lutd cannot load its {what}: {error}"


_failure: str | None = None
if TYPE_CHECKING:
    from . import _native as native
else:
    try:
        import lutd._native as native
    except ImportError as error:
        native, _failure = None, explain(error, "_native", "native core")


def why_no_lanes() -> str | None:
    """Why this installation sends every lookup by gRPC, or None if it can use shared memory."""
    return _failure
