"""A PyTorch state dict's `_metadata`, by which a module knows the version of what it loads.

It travels as JSON among a bundle's metadata, and so through files, under a key of tcopy's own.
"""

import json
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from ._errors import InvalidArgument, Unsupported

KEY = "tcopy.state_dict_metadata"

# load_state_dict(assign=True) leaves this behind, and it would make every reader's load assign.
_LEFT_BY_LOADING = "assign_to_params_buffers"


def find_metadata(state: object) -> Any:
    return getattr(state, "_metadata", None) if isinstance(state, Mapping) else None


def new_dict(metadata: Any, *, is_ordered: bool = False) -> dict[Any, Any]:
    if metadata is None:
        return OrderedDict() if is_ordered else {}
    state: dict[Any, Any] = OrderedDict()
    vars(state)["_metadata"] = metadata
    return state


def encode(metadata: Any) -> str:
    try:
        kept = {
            module: {key: value for key, value in fields.items() if key != _LEFT_BY_LOADING}
            for module, fields in metadata.items()
        }
        if json.loads(text := json.dumps(kept, separators=(",", ":"))) == kept:
            return text
        cause = "a value or a key would come back changed"
    except (AttributeError, TypeError, ValueError) as error:
        cause = str(error)
    raise Unsupported(
        f"the state dict's _metadata is not plain JSON ({cause}): "
        "mend it, or pass dict(state) to leave it out"
    )


def decode(text: str) -> Any:
    try:
        return OrderedDict(json.loads(text))
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"the metadata {KEY!r} is damaged: {error}") from None
