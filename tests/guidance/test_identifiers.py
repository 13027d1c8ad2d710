"""A task about a ticket or an order is found by its identifier, however that is written."""

import gzip
from pathlib import Path

import pytest
from support.files import FIXTURES

from expel import Experience, Release
from expel.stores import identifiers

TROUBLES = [
    "My parcel is late, and I want to know where it is. This is about {}.",
    "I was charged twice for {}, please refund one.",
    "The lamp from {} arrived broken.",
    "Please change the address on {}.",
]
SPELLINGS = [
    ["PAY-2041", "pay 2041", "PAY2041", "pay_2041", "Pay\u20112041", "#2041", "ticket 2041", "**PAY-2041**'s"],
    ["PAY-2041", "https://example.com/browse/PAY-2041", "fix/pay-2041-login", "关于PAY-2041的问题", "PAY-\uff12041"],
    ["order 88213", "#88213", "88213", "Order No. 88213", "order88213", "ORD-88213", "88,213", "88 213", "订单88213呢"],
    ["order 88213", "\u0668\u0668\u0662\u0661\u0663", '{"order_id": "88213"}', "orders 88212, 88213"],
    ["INV-2024-0042", "inv 2024 0042", "INV20240042", "INV/2024/0042"],
    ["OPS-7", "ops 7", "OPS7"],
    ["order 17", "Order #17", "order-17"],
    ["AB-12-CD", "ab12cd", "AB12CD"],
    ["#W2378156", "W2378156", "w 2378156"],
    ["550e8400-e29b-41d4-a716-446655440000", "550E8400E29B41D4A716446655440000"],
]


def share_an_identifier(one, other):
    return any({*identifiers.matching(key)} & {*identifiers.keys(other)} for key in identifiers.keys(one))


def shown(source, name):
    """The question's wording is that of other tasks, so only the identifier can find the right one."""
    return "\n".join(example.request for example in source.recall(TROUBLES[0].format(name)).examples)


@pytest.mark.parametrize("spellings", SPELLINGS, ids=lambda spellings: ascii(spellings[1]))
def test_every_spelling_matches_the_usual_one(spellings):
    for spelling in spellings:
        assert share_an_identifier(f"See {spellings[0]}.", f"What about {spelling}?"), spelling
        assert share_an_identifier(f"See {spelling}.", f"What about {spellings[0]}?"), spelling


@pytest.mark.parametrize(
    "text", ["She has 16 eggs.", "It was in 1994.", "It costs $1250.", "Pay 1,250.50 at 10:30.", "The 21st of 5000."]
)
def test_an_ordinary_number_is_no_identifier(text):
    assert not share_an_identifier(text, text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stored", "asked", "first"),
    [("PAY-{}", "pay {}", 2000), ("pay {}", "PAY{}", 2000), ("pay {}", "pay {}", 2001), ("order {}", "#{}", 88200)],
)
def test_a_store_its_release_and_a_scope_on_that_find_every_task(experience, stored, asked, first):
    numbers = range(first, first + 48)
    for number in numbers:
        experience.record(TROUBLES[number % 4].format(stored.format(number)), "Done.", success=True)
    experience.release("frozen")
    with Experience("other", release="frozen", scope="own") as scope:
        for name in ("the vase", "the clock", "the mirror"):
            scope.record(TROUBLES[0].format(name), "Done.", success=True)
        for source in (experience, Release("frozen"), scope):
            assert [n for n in numbers if stored.format(n) not in shown(source, asked.format(n))] == []


def test_the_prefix_tells_tickets_with_one_number_apart(experience):
    for number, team in enumerate(["PAY", "OPS", "WEB", "APP", "SEC", "DOC"]):
        experience.record(TROUBLES[1 if team == "DOC" else 0].format(f"{team}-2041") + "!" * number, "OK", success=True)
    assert "DOC-2041" in shown(experience, "doc 2041").splitlines()[0]


@pytest.mark.slow
def test_a_release_and_a_store_of_format_5_gain_their_identifiers():
    """Release 2e97065 wrote the file. Every third task is a chat, whose identifier is in the user's turn."""
    Path("old").mkdir()
    for path in ("old.release", "old/expel.db"):
        Path(path).write_bytes(gzip.decompress((FIXTURES / "format_5_tickets.release.gz").read_bytes()))
    names = {f"PAY-{2030 + n}": f"pay{2030 + n}" for n in range(1, 24, 2)}
    names |= {f"order {88200 + n}": f"#{88200 + n}" for n in range(0, 24, 2)}
    with Experience("old") as store:
        for source in (Release("old.release"), store):
            assert [name for name, asked in names.items() if name not in shown(source, asked)] == []
