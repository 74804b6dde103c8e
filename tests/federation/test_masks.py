import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattfed.federation.cohorts import Member
from wattfed.federation.masks import MaskingKey, is_valid_key
from wattfed.federation.payload import PayloadShape, RefusedUpdateError

KEYS = [MaskingKey(bytes([number + 1]) * 32) for number in range(16)]
GROUP = [Member(agent=str(number), key=key.public) for number, key in enumerate(KEYS)]


def summed(shape, payloads):
    total = shape.new([])
    for payload in payloads:
        shape.add(total, payload)
    return total


@given(st.integers(2, 16), st.sampled_from([0, 1, 999, 140_000]), st.sampled_from([1, 4]))
def test_masks_cancel_exactly_in_the_sum_of_the_whole_group(size, words, word_bytes):
    shape, rng = PayloadShape(2, words, word_bytes), np.random.default_rng(size)
    payloads = [shape.new([number, -0.5]) for number in range(size)]
    for payload in payloads:
        shape.parts(payload)[1][:] = rng.integers(-7, 8, words)
    total = summed(
        shape, (key.masked(each, shape, GROUP[:size], b"a") for key, each in zip(KEYS, payloads, strict=False))
    )
    assert shape.numbers_of(total) == [size * (size - 1) / 2, -size / 2]
    assert np.array_equal(shape.parts(total)[1], sum(shape.parts(each)[1].astype(int) for each in payloads))


@pytest.mark.parametrize("third", [None, (GROUP[:3], b"another attempt"), (GROUP[:4], b"a")])
def test_a_sum_with_a_missing_or_mismatched_member_is_noise_and_is_noticed(third):
    shape = PayloadShape(1, 1000)
    parts = [key.masked(shape.new([]), shape, GROUP[:3], b"a") for key in KEYS[:2]]
    total = summed(shape, parts + ([KEYS[2].masked(shape.new([]), shape, *third)] if third else []))
    assert shape.parts(total)[1].std() > 65
    with pytest.raises(RefusedUpdateError, match="did not cancel"):
        shape.numbers_of(total)


def test_no_part_of_a_mask_repeats():
    shape = PayloadShape(0, 2**19)
    blocks = KEYS[0].masked(shape.new([]), shape, GROUP[:2], b"a").reshape(-1, 16)
    assert len(np.unique(blocks, axis=0)) == len(blocks)


def test_a_key_that_would_give_a_known_secret_is_not_valid():
    assert [is_valid_key(key) for key in (KEYS[0].public, "00" * 32, "01", "")] == [True, False, False, False]
