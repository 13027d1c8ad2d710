"""The sketches make a search quicker, and must never change what it finds."""

import random
import sqlite3
from contextlib import closing

from expel.stores.sketches import sketch


def test_a_search_finds_exactly_the_texts_that_hold_the_term(experience):
    draw = random.Random(0)
    texts = ["".join(draw.choices("ghqxz*[é東京😀", k=draw.randint(1, 300))) for _ in range(40)]
    ids = [experience.record(f"Task {number}", text).id for number, text in enumerate(texts)]
    for text in texts * 5:
        term = text[draw.randrange(len(text)) :][: draw.randint(1, 14)]
        holders = [name for name, other in zip(ids, texts, strict=True) if term in other]
        assert [one.id for one in experience.trajectories.select(containing=term)] == holders


def test_a_sketch_follows_its_trajectory_and_is_deleted_with_it(experience):
    kept, doomed = (experience.record(task, "Done.").id for task in ("Keep me", "Zanzibar"))
    experience.feedback(kept, success=False, feedback="Wrong warehouse")
    experience.trajectories.delete(doomed)
    assert [one.id for one in experience.trajectories.select(containing="warehouse")] == [kept]
    with closing(sqlite3.connect("store/expel.db")) as db:
        [(text,)] = db.execute("SELECT text FROM texts")
        assert db.execute("SELECT bits FROM sketches").fetchall() == [(sketch(text),)]


def test_stored_sketches_stay_readable():
    assert sketch("where do the lamps go in 東京?").hex() == "3545364d74"
