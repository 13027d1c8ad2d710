"""A process that plays ALFWorld games: one JSON line in, one out. It imports nothing of ours.

The engine is not thread-safe, overwrites `sys.argv`, prints, and never frees an environment. So it gets a process to
itself, which reuses one environment for each game under way.
"""

import gc
import json
import os
import sys
import tempfile
from functools import cache, lru_cache
from typing import Any


class Engine:
    def __init__(self) -> None:
        self._playing: dict[int, Any] = {}
        self._idle: list[Any] = []
        self._planning = False
        self._spare_repeated_work()

    def start(self, episode: int, game: str) -> dict[str, Any]:
        self._playing[episode] = world = self._idle.pop() if self._idle else _new_world()
        world.load(game)
        return {"text": world.reset().feedback}

    def step(self, episode: int, command: str) -> dict[str, Any]:
        if episode not in self._playing:
            return {"error": "its worker died. The next run starts this game again."}
        state, _, done = self._playing[episode].step(command)
        return {"text": state.feedback, "won": bool(state["won"]), "done": bool(done)}

    def end(self, episodes: list[int]) -> None:
        self._idle += [self._playing.pop(episode) for episode in episodes if episode in self._playing]

    def walkthrough(self, game: str) -> dict[str, Any]:
        """The planner's solution."""
        if -1 not in self._playing:
            self._playing[-1] = _new_world("walkthrough")
        self._planning = True
        try:
            self._playing[-1].load(game)
            return {"commands": self._playing[-1].reset()["extra.walkthrough"]}
        finally:
            self._planning = False

    def _spare_repeated_work(self) -> None:
        """The engine translates a game four times, parses a template at each use, and copies what it never changes."""
        import fast_downward
        from textworld.envs.pddl import textgen

        translate = lru_cache(maxsize=64)(fast_downward.pddl2sas)
        fast_downward.pddl2sas = lambda *game, verbose, optimize=False: translate(
            *game, optimize=optimize and self._planning
        )
        textgen._PARSER.parse = cache(textgen._PARSER.parse)
        textgen.Rule.parse_conjunctive_query = cache(textgen.Rule.parse_conjunctive_query)
        textgen.copy_context = lambda old: old | {name: dict(old[name]) for name in ("variables", "mapping")}


def _new_world(*extras: str) -> Any:
    import textworld
    from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
    from textworld.envs.pddl import PddlEnv

    return AlfredDemangler(PddlEnv(textworld.EnvInfos(won=True, admissible_commands=True, extras=list(extras))))


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    os.environ.setdefault("ALFWORLD_DATA", tempfile.gettempdir())  # Importing alfworld would create that folder.
    gc.set_threshold(100_000)  # A translation makes millions of objects.
    engine = cache(Engine)  # If it cannot be loaded, each reply says why.
    for line in sys.stdin:
        request = json.loads(line)
        try:
            engine().end(request.pop("ended"))
            reply = getattr(engine(), request.pop("do"))(**request)
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        replies.write(json.dumps(reply) + "\n")


if __name__ == "__main__":
    main()
