import pytest

from gateway.content.marks import lowered, raised, struck


@pytest.mark.parametrize(
    ("mark", "text", "expected"),
    [
        (struck, " 900 EUR ", " ~~900 EUR~~ "),
        (struck, "one\n\ntwo", "~~one~~\n\n~~two~~"),
        (struck, " ", " "),
        (raised, "99", "⁹⁹"),
        (raised, "-3 ", "⁻³ "),
        (raised, "n+1", "^(n+1)"),
        (raised, "st", "st"),
        (raised, "®", "®"),
        (lowered, "2", "₂"),
        (lowered, "max", "_(max)"),
    ],
)
def test_marks(mark, text, expected):
    assert mark(text) == expected
