"""How long `for_step` takes with 1,000 triggers, by the result's length and by the episode's. It prints CPU time."""

import random
import time
from collections.abc import Sequence

from expel import Guidance, Insight, Step, Trigger

RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("etaoinshrdlucmfw", k=RANDOM.randint(3, 9))) for _ in range(2000)]
SHAPES = (("result",), ("action", "result"), ("result", "after"), ("action", "unless"), ("after",))
PHRASES = ("{} {} {}", "{} {{x}} {}", "{} {} ... {}")
TIMED = 200


def words(count: int) -> str:
    return " ".join(RANDOM.choices(WORDS, k=count))


def guidance() -> Guidance:
    """Besides 1,000 random triggers, one that looks back over the whole episode at every step."""
    triggers = [
        Trigger(**{key: RANDOM.choice(PHRASES).format(*words(3).split()) for key in SHAPES[n % 5]}) for n in range(1000)
    ]
    triggers.append(Trigger(result="order {o} is late", after="order {other}", unless="refunded {o}"))
    insights = [Insight(id=f"i{n}", text="Mind it.", count=2, trigger=one) for n, one in enumerate(triggers)]
    return Guidance(insights=insights).placed("Help.")


def turn(number: int, characters: int, as_messages: bool) -> Sequence[object]:
    action, result = words(3), f"{words(characters // 7)} refunded R{number}, order A{number} is late."
    messages = [{"role": "assistant", "content": action}, {"role": "user", "content": result}]
    return messages if as_messages else [Step(action=action, observation=result)]


def milliseconds(characters: int, earlier: int, as_messages: bool) -> float:
    told, history = guidance(), [item for n in range(earlier) for item in turn(n, characters, as_messages)]
    told.for_step(history)
    turns = [turn(earlier + n, characters, as_messages) for n in range(TIMED if characters <= 10_000 else 10)]
    start = time.process_time()
    for items in turns:
        history += items
        assert told.for_step(history)
    return 1000 * (time.process_time() - start) / len(turns)


if __name__ == "__main__":
    print("characters  earlier steps  ms a step, as steps  as messages")
    for size, length in [(100, 5), (500, 5), (2000, 5), (10_000, 5), (100_000, 5), (500, 500), (500, 5000)]:
        as_steps, as_messages = (milliseconds(size, length, form) for form in (False, True))
        print(f"{size:10,}  {length:13,}  {as_steps:19.2f}  {as_messages:11.2f}")
