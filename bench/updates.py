"""An update of a hundredth of a model, beside publishing all of it."""

import itertools
from collections.abc import Iterator

import numpy
from measure import Row, daemon, take_turns

N_TENSORS = 300
N_CHANGED = 3
MODEL_BYTES = 1 << 30


def one_in_a_hundred() -> Iterator[Row]:
    """Each update changes other tensors, so that their values are no warmer than a publish's."""
    count = MODEL_BYTES // N_TENSORS // 4
    model = {f"layers.{i}.weight": numpy.full(count, i, "float32") for i in range(N_TENSORS)}
    items = itertools.cycle(model.items())
    with daemon() as client:
        client.publish("model", model)
        ours, theirs = take_turns(
            lambda: client.update("model", dict(itertools.islice(items, N_CHANGED))),
            lambda: client.publish("model", model),
        )
    yield Row("1% of 1 GiB in 300 tensors", ours, theirs, target=30)
