"""Seeded comparisons of copies with PyTorch and NumPy, and of indexing with NumPy.

The values keep clear of the differences that docs/copies.md lists.
"""

import math
import random

import numpy as np
import pytest
import torch

from tcopy._dtypes import SPELLINGS

CONVERTING = [name for name in SPELLINGS if not name.startswith(("q", "bits", "float4"))]
IN_NUMPY = [name for name in CONVERTING if SPELLINGS[name].buffer]
SIDE = 9
N_ELEMENTS = SIDE**3

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex", "ignore:ComplexHalf")


def random_layout(rng, shape):
    """Strides and an offset, in any order and with gaps, within N_ELEMENTS."""
    steps = rng.sample([1, SIDE, SIDE * SIDE], len(shape))
    strides = [step * rng.choice([1, 2]) for step in steps]
    span = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    return shape, strides, rng.randrange(N_ELEMENTS - span)


def random_layouts(rng):
    """A destination's, and a source's that broadcasts to it."""
    yield ([N_ELEMENTS], [1], 0), ([N_ELEMENTS], [1], 0)
    for _ in range(3):
        shape = [rng.randint(1, 5) for _ in range(rng.randint(0, 3))]
        smaller = [rng.choice([n, n, n, 1]) for n in shape[rng.choice([0, 0, 1]) :]]
        yield random_layout(rng, shape), random_layout(rng, smaller)


def random_values(rng, source, destination):
    generator = np.random.default_rng(rng.getrandbits(32))
    if source == "bool":
        return torch.from_numpy(generator.random(N_ELEMENTS) < 0.5)
    if "int" in source:
        bits = np.frombuffer(generator.bytes(8 * N_ELEMENTS), source, N_ELEMENTS)
        return torch.from_numpy(
            bits >> generator.integers(0, 8 * bits.itemsize, N_ELEMENTS).astype(source)
        )

    if "int" in destination:
        parts = generator.uniform(0 if "uint" in destination else -60, 60, (N_ELEMENTS, 2))
    else:
        parts = generator.normal(size=(N_ELEMENTS, 2)) * 2.0 ** generator.integers(
            -20, 20, (N_ELEMENTS, 2)
        )
        parts[::50, 0] = generator.choice([0.0, -0.0, math.inf, -math.inf, math.nan], 15)
    # Exact in float32, so that rounding once or through it is the same.
    numbers = torch.from_numpy(parts).float()
    numbers = torch.view_as_complex(numbers) if "complex" in source else numbers[:, 0].contiguous()
    return numbers.to(getattr(torch, source))


def assert_same(actual, expected, case):
    """Bit for bit, but for the payloads of NaNs."""
    if expected.is_complex():
        actual, expected = torch.view_as_real(actual), torch.view_as_real(expected)
    bits = getattr(torch, f"int{8 * expected.itemsize}")
    same = actual.view(bits) == expected.view(bits)
    if expected.is_floating_point():
        same |= actual.double().isnan() & expected.double().isnan()
    assert same.all(), f"{case}: {actual[~same][:3]} for {expected[~same][:3]}"


@pytest.mark.parametrize("source_dtype", CONVERTING)
def test_copies_agree_with_torch(client, source_dtype):
    rng = random.Random(source_dtype)
    for dtype in CONVERTING:
        private = random_values(rng, source_dtype, dtype)
        shared = client.put(private)
        for to, of in random_layouts(rng):
            expected = client.zeros(N_ELEMENTS, dtype).torch()
            expected.as_strided(*to).copy_(private.as_strided(*of))

            copied, written = client.zeros(N_ELEMENTS, dtype), client.zeros(N_ELEMENTS, dtype)
            read = client.zeros(N_ELEMENTS, dtype).torch().clone()
            copied.reinterpret(*to).copy_(shared.reinterpret(*of))
            written.reinterpret(*to).copy_(private.as_strided(*of))
            shared.reinterpret(*of).copy_to(read.as_strided(*to))
            for actual in copied.torch(), written.torch(), read:
                assert_same(actual, expected, (dtype, to, of))


@pytest.mark.parametrize("source_dtype", IN_NUMPY)
def test_copies_of_reversed_views_agree_with_numpy(client, source_dtype):
    rng = random.Random(source_dtype)

    def random_view(cube):
        steps = [rng.choice([2, -2]) for _ in range(3)]
        return cube.transpose(rng.sample(range(3), 3))[:: steps[0], :: steps[1], :: steps[2]]

    for dtype in IN_NUMPY:
        cube = random_values(rng, source_dtype, dtype).numpy().reshape(SIDE, SIDE, SIDE)
        source = random_view(cube)
        with np.errstate(all="ignore"):
            expected = source.astype(dtype)
        read = client.put(source).copy_to(random_view(np.zeros(cube.shape, dtype)))
        for actual in client.put(source, dtype).numpy(), read:
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_overlapping_copies_agree_with_numpy(client):
    rng = random.Random(1)

    def view(array, shape, strides, offset):
        return np.ndarray(shape, array.dtype, array, 8 * offset, [8 * step for step in strides])

    expected = np.arange(N_ELEMENTS)
    for _ in range(100):
        t = client.put(expected)
        for to, of in random_layouts(rng):
            view(expected, *to)[...] = view(expected, *of).copy()
            t.reinterpret(*to).copy_(t.reinterpret(*of))
        assert t.numpy().tolist() == expected.tolist()


def random_part(rng):
    start, stop = (rng.choice([None, rng.randint(-7, 7), 2**70]) for _ in range(2))
    a_slice = slice(start, stop, rng.choice([None, 1, 2, 3, 2**62]))
    return rng.choice([a_slice, a_slice, rng.randint(-5, 4), np.int8(1), None, ...])


def test_indexing_agrees_with_numpy(client):
    rng = random.Random(2)
    array = np.arange(60).reshape(3, 4, 5)
    root = client.put(array)
    for _ in range(1500):
        t, expected = root, array
        for _ in range(2):
            index = tuple(random_part(rng) for _ in range(rng.randint(0, 4)))
            try:
                expected = np.asarray(expected[index])
            except IndexError:
                with pytest.raises(IndexError):
                    t[index]
                break
            t = t[index]
            assert (t.shape, t.numpy().tolist()) == (expected.shape, expected.tolist()), index


@pytest.mark.parametrize(
    "index", [True, np.True_, torch.tensor(True), [0], np.array([0]), torch.tensor([0]), 1.0]
)
def test_an_index_that_makes_no_view_is_refused(client, index):
    with pytest.raises(TypeError, match="make a view"):
        client.zeros(2)[index]
