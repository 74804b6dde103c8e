import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattfed.federation.cohorts import (
    Cohort,
    Declaration,
    Member,
    agents_of,
    form_cohorts,
    pack,
    size_of,
    standing_cohorts,
)


def newcomers(count, **fields):
    return {f"{number:03}": Declaration(f"key{number}", **fields) for number in range(count)}


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), max_size=40))
def test_all_newcomers_get_a_cohort_of_three_to_five_unless_they_are_too_few(kinds):
    declared = {
        str(n): Declaration("", attributes={"type": kind}, has_counted=old) for n, (kind, old) in enumerate(kinds)
    }
    cohorts = form_cohorts(declared)
    assert sorted(agents_of(cohorts)) == (sorted(declared) if len(declared) >= 3 else [])
    assert all(3 <= len(cohort.members) <= 5 for cohort in cohorts)


def test_cohorts_are_of_four_or_five_where_possible_and_of_one_kind():
    assert sorted(len(cohort.members) for cohort in form_cohorts(newcomers(66))) == [4] * 14 + [5] * 2
    mixed = {name: Declaration("", attributes={"type": str(int(name) % 2)}) for name in newcomers(7)}
    assert [cohort.agents for cohort in form_cohorts(mixed)] == [("000", "002", "004", "006"), ("001", "003", "005")]


@given(st.lists(st.sampled_from([1, 3, 4, 5]), max_size=40), st.sampled_from([1, 8, 30]))
def test_groups_hold_each_cohort_once_and_keep_to_their_bounds(sizes, least):
    cohorts = [Cohort(members=tuple(Member(agent=f"{n}.{m}") for m in range(size))) for n, size in enumerate(sizes)]
    groups = pack(cohorts, least)
    assert sorted(agents_of(c for group in groups for c in group)) == (
        sorted(agents_of(cohorts)) if sum(sizes) >= least else []
    )
    assert all(least <= size_of(group) <= (16 if least == 1 else 512) for group in groups)


(COHORT,) = form_cohorts(newcomers(4))
(OTHER,) = form_cohorts({"003": Declaration("key3", cohort=COHORT), "x": Declaration(""), "y": Declaration("")})


@pytest.mark.parametrize(
    ("fourth", "stands"),
    [
        ({}, True),
        ({"003": Declaration("key3")}, True),
        ({"003": None}, False),
        ({"003": Declaration("another key", cohort=COHORT)}, False),
        ({"003": Declaration("key3", samples=9, cohort=COHORT)}, False),
        ({"003": Declaration("key3", cohort=OTHER)}, False),
    ],
    ids=["away", "not yet told", "stopped training", "lost its state", "exempt", "moved on"],
)
def test_a_cohort_is_known_from_its_members_alone_and_ends_when_one_leaves(fourth, stands):
    cohorts, without = standing_cohorts(newcomers(3, cohort=COHORT) | fourth, lambda _: False)
    assert (COHORT in cohorts, without) == (stands, [] if stands else ["000", "001", "002", *without[3:]])


def test_a_cohort_ends_when_a_member_is_gone_for_good():
    assert standing_cohorts(newcomers(4, cohort=COHORT), "003".__eq__) == ([], ["000", "001", "002"])
