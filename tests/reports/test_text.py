from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reports import wording
from reports.document import Count
from reports.text import printable, printable_lines, short_labels, shorten


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("naïve 名前\u3000a\\b", "naïve 名前\u3000a\\b"),
        ("a\nb\tc\r", "a\\nb\\tc\\r"),
        ("\x1b[2J\x00\x7f", "\\x1b[2J\\x00\\x7f"),
        ("\x9b\u202e\u2066\u200b\u2028", "\\u009b\\u202e\\u2066\\u200b\\u2028"),
        (b"caf\xe9".decode(errors="surrogateescape"), "caf\\xe9"),
        ("\ud800\U000e0041", "\\ud800\\U000e0041"),
    ],
)
def test_printable_spells_out_what_cannot_be_shown(text, shown):
    assert printable(text) == shown


@given(st.text(st.characters(exclude_categories=())))
def test_printable_gives_one_encodable_line_and_is_idempotent(text):
    shown = printable(text)
    assert len(shown.encode().decode().splitlines()) <= 1
    assert printable(shown) == shown


def test_output_keeps_its_lines():
    assert printable_lines("a\r\n\tb\x1b[0m\x1b[2J\n") == "a\n        b\\x1b[2J\n"


def test_shorten_keeps_both_ends_and_counts_wide_characters_twice():
    assert shorten("abcdefghi", 9) == "abcdefghi"
    assert shorten("abcdefghij", 9) == "abc…fghij"
    assert shorten("一二三四五六", 9) == "一…五六"


@pytest.mark.parametrize(
    ("share", "shown"), [(0, "0%"), (1e-5, "0.1%"), (2 / 3, "66.7%"), (0.99999, "99.9%"), (1, "100%")]
)
def test_a_percentage_never_rounds_to_none_or_all(share, shown):
    assert wording.percent(share) == shown


def test_counts_show_partial_rewards():
    assert wording.passes(Count(passes=0, trials=4, mean_reward=0.5)) == "0 of 4 (mean reward 0.50)"
    assert wording.passes(Count(passes=0, trials=0, mean_reward=0)) == "not run"


def test_long_names_that_differ_in_the_middle_stay_distinct():
    names = [
        f"tests/integration/{folder}/handlers/test_requests.py::test_works" for folder in ("alpha", "beta")
    ]
    labels = short_labels([*names, "short"], 24)
    assert ("alpha" in labels[names[0]], "beta" in labels[names[1]], labels["short"]) == (True, True, "short")
    far_apart = [f"{'x' * 40}{a}{'y' * 40}{b}{'y' * 40}{c}{'z' * 40}" for a, b, c in product("01", repeat=3)]
    labels = short_labels(far_apart, 24).values()
    assert len(set(labels)) == 8 and max(map(len, labels)) <= 24
