"""The worlds, through the real actor and trial loop, with scripted models."""

import asyncio
import json
import os
import runpy
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import ROOT
from support.loopback import Raw, text_of
from support.scripted import role

from expel import ExpelError, Experience, InputError, Task
from expel.agents.replies import parse_command
from expel.environments.alfworld import AlfWorld

QUESTION = Task(id="q", instruction="Which river?", expected="Rhine")
needs_engine = pytest.mark.skipif(not find_spec("alfworld"), reason="the extra alfworld is not installed")


def observations(experience, server, task, actions, **settings):
    server.play(*(f"Action: {action}" for action in actions))
    report = experience.gather([task], max_trials=1, max_steps=len(actions), **settings)
    assert report.complete, report
    return [step.observation for step in experience.trajectories.select(task_id=task.id)[0].steps]


def test_search_and_lookup_on_local_pages(experience, server):
    text = "One. St. Alban is a quarter. Three. Four. Five. The Rhine is six. J. Doe rowed the Rhine."
    Path("pages.csv").write_text(f"title,text\nBasel (city),{text}\nBern,It is far from Basel.\n")
    actions = [
        "Lookup[x]",
        "Search[Basel]",
        'search["basel (City)"]',
        *["Lookup[rhine]"] * 3,
        'Search[" OR (]',
        "Ask[x]",
    ]
    assert observations(experience, server, QUESTION, actions, environment="wiki", corpus="pages.csv") == [
        "No page is open. Search for one first.",
        "Could not find Basel. Similar: ['Basel (city)', 'Bern'].",
        "One. St. Alban is a quarter. Three. Four. Five.",
        "(Result 1 / 2) The Rhine is six.",
        "(Result 2 / 2) J. Doe rowed the Rhine.",
        "No more results.",
        "Could not find OR (. Similar: [].",
        "Invalid action. There is no tool Ask. Use one of: Search, Lookup, Finish.",
    ]


def mediawiki(path, query):
    assert (path, query["action"], query["format"], query["formatversion"]) == ("/w/api.php", "query", "json", "2")
    if query.get("list") == "search":
        hit = {"ns": 0, "title": "Basel", "snippet": 'on the <span class="searchmatch">Rhine</span> &amp; Birs'}
        return {"batchcomplete": True, "query": {"search": [hit]}}
    pages = {
        "Basle": {"title": "Basel", "extract": "Basel is a city.\n\n\n== Rivers ==\nIt lies on the Rhine."},
        "Base": {"title": "Base", "extract": "Base may refer to:", "pageprops": {"disambiguation": ""}},
    }
    return {"query": {"pages": [pages.get(query["titles"], {"title": query["titles"], "missing": True})]}}


def test_search_and_lookup_through_mediawikis_api(experience, server, site):
    replies = [Raw("busy", 429, {"Retry-After": "0"})]
    site.script = lambda path, query: replies.pop() if replies else mediawiki(path, query)
    actions = ["Search[Basle]", "Lookup[river]", "Search[Base]", "Search[Bazel]", "Search[Basle|Bern]"]
    assert observations(experience, server, QUESTION, actions, environment="wiki", corpus=f"{site.url}/w/api.php") == [
        "Basel is a city. It lies on the Rhine.",
        "No more results.",
        *(f"Could not find {title}. Similar: ['Basel']." for title in ("Base", "Bazel", "Basle|Bern")),
    ]
    assert site.headers[0]["User-Agent"].startswith("expel/")


def test_a_wiki_is_told_the_contact_and_its_wait_is_honoured(experience, server, site, clock):
    replies = [Raw("busy", 429, {"Retry-After": "90"})]
    site.script = lambda path, query: replies.pop() if replies else mediawiki(path, query)
    options = {"environment": "wiki", "corpus": f"{site.url}/w/api.php", "contact": "me@example.com"}
    assert "Rhine" in observations(experience, server, QUESTION, ["Search[Basle]"], **options)[0]
    assert (sum(clock.waits), "(me@example.com)" in site.headers[0]["User-Agent"]) == (90, True)


def test_critic_reads_mediawikis_snippets_as_text(experience, server, site):
    site.script = mediawiki
    server.play("Finish[Rhine]", "Search[Basel]", "Verdict: correct")
    experience.gather([QUESTION], revise="critic", critic_tool="search", corpus=f"{site.url}/w/api.php")
    assert "\nEvidence: Basel: on the Rhine & Birs\n" in text_of(server.requests[-1])


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [
        (Raw("down", 503, {"Retry-After": "0"}), "HTTP 503", 3),
        ({"error": {"code": "ratelimited", "info": "Slow down."}}, "Slow down.", 1),
        ("<html>Main Page</html>", "no MediaWiki API", 1),
        ({"query": {"pages": [{"title": "Basel"}]}}, "TextExtracts", 1),
    ],
)
def test_a_failing_wiki_is_an_error_and_never_a_failed_task(experience, server, site, reply, message, requests):
    site.script = lambda path, query: reply
    server.play("Action: Search[Basel]")
    report = experience.gather([QUESTION], environment="wiki", corpus=site.url, retries=2)
    assert (message in str(report), len(site.requests), list(experience.trajectories)) == (True, requests, [])


@pytest.fixture
def shop(site, data):
    """The four saved pages. The start and the last page are ours, in the stock server's shape."""
    pages = {path.stem: path.read_text(encoding="utf-8") for path in (data / "webshop/pages").iterdir()}
    first = json.loads((data / "webshop/webshop.fixed100.json").read_bytes())[0]["task"].partition("\n")[0]

    def script(path, query):
        kind = path.split("/")[1]
        if kind == "done":
            score = 1.0 if "'red'" in path else 0.5
            return f'<div style="display:none">B0WANTED</div><h3>Your score (min 0.0, max 1.0)<pre>{score}</pre></h3>'
        if kind == "item_sub_page":
            return pages["item_description" if "Description" in path else "item_features"]
        goal = first.replace("20.00", "40.00") if kind == "fixed_0" else "red shoes under $50"
        start = f'<h2>WebShop</h2><div id="instruction-text">Instruction: <br>{goal}</div><button>Search'
        return pages.get(kind, start)

    site.script = script
    return {"environment": "webshop", "webshop_url": site.url}


def test_webshop_navigation(experience, server, site, shop):
    clicks = ["Next >", "B09GKFNQWT", "black", "RED", "6.5", "green", "Features", "Buy Now", "< Prev", "Buy Now"]
    actions = ["click[Buy Now]", "search[red 1/2 #7]", "search[again]", "think[Hm.]", *(f"click[{c}]" for c in clicks)]
    seen = observations(experience, server, Task(id="fixed_3", instruction="red shoes"), actions, **shop)
    assert seen[0] == "WebShop\nInstruction:\nred shoes under $50\n[Search]"
    assert [number for number, text in enumerate(seen) if text == "Invalid action!"] == [1, 3, 10, 12]
    assert seen[2].startswith("[Back to Search]\nPage 1 (Total results: 50)\n[Next >]\n[B09GKFNQWT]\nBinGoDug Men's")
    assert seen[2].count("\n[B0") == 10
    assert (seen[4], seen[8]) == ("OK.", "You have clicked red.")
    assert "color [black] [purple] [[red]]\nsize [[6.5]] [7.5]" in seen[13]
    assert seen[14] == "Your score (min 0.0, max 1.0): 1.0"
    item, chosen = "fixed_3/B09GKFNQWT", "{'color': 'red', 'size': '6.5'}"
    assert site.requests == [
        "/fixed_3",
        "/search_results/fixed_3/red 1 2 #7/1",
        "/search_results/fixed_3/red 1 2 #7/2",
        f"/item_page/{item}/red 1 2 #7/2/{{}}",
        f"/item_sub_page/{item}/red 1 2 #7/2/Features/{chosen}",
        f"/item_page/{item}/red 1 2 #7/2/{chosen}",
        f"/done/{item}/{chosen}",
    ]


def test_a_shop_with_other_goals_stops_the_run_before_any_call(experience, server, shop):
    report = experience.gather([Task(id="fixed_3", instruction="a green lamp")], **shop)
    assert ("1,000 products" in report.stopped, server.requests) == (True, [])


def test_in_webshop_a_reflection_reaches_the_next_prompt(cli, server, shop, data):
    path = ["search[shoes]", "click[B09GKFNQWT]"]
    server.play(*path, "click[Buy Now]", "I must pick the colour.", *path, "click[red]", "click[Buy Now]")
    options = ["--data", data, "--first", 1, "--model", "m", "--webshop-url", shop["webshop_url"], "--json"]
    assert cli("gather", ROOT / "tasks/webshop.toml", *options)["solved_by_trial"] == [0, 1, 1, 1]
    assert "with a score of 0.5" in text_of(server.requests[3])
    assert "I must pick the colour." in text_of(server.requests[4])
    assert "B0WANTED" not in json.dumps(server.requests)
    roles = [message["role"] for message in server.requests[-1]["messages"]]
    assert roles == ["system", *["user", "assistant"] * (len(roles) // 2 - 1), "user"]


class Corridor(gymnasium.Env):
    """Two steps east is the exit. A step west ends the game too."""

    observation_space = action_space = gymnasium.spaces.Text(30, charset="abcdefghijklmnopqrstuvwxyzY .0123456789")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return f"You are in hall {self.np_random.integers(10**6)}.", {}

    def step(self, action):
        self.place += {"east": 1, "west": -1}.get(action, 0)
        return f"You are at {abs(self.place)}.", 0.5 * (action == "east"), self.place in (-1, 2), False, {}


gymnasium.register("Corridor-v0", Corridor)


def test_a_gymnasium_environment_by_its_id(experience, server):
    server.play("Action: west", "I will go east.", "Thought: On.\nAction: Finish[done]", "> east", "east")
    assert experience.gather(["Leave."], environment="gym:Corridor-v0").solved_by_trial == (0, 1, 1, 1)
    lost, won = experience.trajectories
    assert (lost.attempt.reward, won.attempt.reward, lost.steps[0]) == (0, 1, won.steps[0])
    assert "Answer" not in won.transcript()
    with pytest.raises(InputError, match="Cannot make gym:Attic-v0"):
        experience.gather(["Leave."], environment="gym:Attic-v0")
    with pytest.raises(InputError, match="cannot act in an environment"):
        experience.gather(["Leave."], environment="gym:Corridor-v0", agent="cot")


def test_an_old_style_environment_made_from_the_task_wins_only_by_its_flag(experience, server):
    closed = []

    class Lock:
        def __init__(self, task):
            self.word, self.close = task.metadata["word"], lambda: closed.append(task.id)

        def reset(self):
            return "A lock."

        def step(self, action):
            return "Click.", 5, True, {"won": action == self.word}

    server.play("Action: open")
    tasks = [{"id": word, "instruction": f"Lock {n}", "word": word} for n, word in enumerate(("open", "sesame"))]
    assert experience.gather(tasks, environment=Lock, max_trials=1).solved == 1
    assert sorted(closed) == ["open", "sesame"]


@pytest.mark.parametrize(("max_repeats", "actions"), [(1, 2), (3, 4), (None, 7)])
def test_a_stuck_actor_halts(experience, server, max_repeats, actions):
    server.play("Action: look")
    experience.gather(["Leave."], environment=Corridor, max_repeats=max_repeats, max_trials=1)
    assert len(server.requests) == actions


def test_act_neither_asks_for_thoughts_nor_shows_or_keeps_any(experience, server, jsonl):
    steps = [{"observation": "A hall."}, {"thought": "Musing."}, {"thought": "Eastward.", "action": "east"}]
    server.play("Thought: Unasked.\nAction: east")
    examples = jsonl("e.jsonl", [{"instruction": "Go.", "steps": steps, "reward": 1}])
    assert experience.gather(["Leave."], environment=Corridor, agent="act", examples=examples).solved
    assert "Thought" not in text_of(server.requests[-1])
    assert [message["content"] for message in server.requests[0]["messages"][1:3]] == [
        "Go.\n\nObservation: A hall.",
        "Action: east",
    ]


@pytest.mark.parametrize(
    ("reply", "thought", "command"),
    [
        ("look", "", "look"),
        ("Thought: Hm.\n**Action 2:** `go to desk 1`\nObservation: invented", "Hm.", "go to desk 1"),
        ("Thought: Hm. Action: Do[open safe 1]", "Hm.", "open safe 1"),
        ("> think: Where is it?", "Where is it?", ""),
        ("Thought: Only this,\nin two lines.", "Only this,\nin two lines.", ""),
    ],
)
def test_commands(reply, thought, command):
    assert (parse_command(reply).thought, parse_command(reply).action) == (thought, command)


@given(st.lists(st.sampled_from(["Action:", "Thought:", "think:", ">", "\n", " ", "[", "]", "do", "`"])).map("".join))
def test_a_command_is_always_one_line(reply):
    assert "\n" not in parse_command(reply).action


@pytest.mark.slow
@needs_engine
def test_walkthroughs_win_in_both_grammars(experience, server, data):
    """The last game is the second again, rewritten as the newer downloads have it."""
    suite = ROOT / "tasks/alfworld.toml"
    by_type = {task.metadata["type"]: task for task in experience.read_tasks(suite, data=data)}
    tasks = [by_type["look_at_obj_in_light"], by_type["pick_heat_then_place_in_recep"]]
    logic = Path(find_spec("alfworld").origin).parent / "data"
    game = json.loads((data / tasks[1].metadata["game"]).read_text())
    grammar = (logic / "alfred.twl2").read_text().replace("UNKNOWN GOAL", tasks[1].instruction)
    Path("new.tw-pddl").write_text(
        json.dumps(game | {"grammar": grammar, "pddl_domain": (logic / "alfred.pddl").read_text()})
    )
    tasks.append(tasks[1].replace(id="new", metadata=tasks[1].metadata | {"game": str(Path("new.tw-pddl").absolute())}))

    planner = runpy.run_path(str(ROOT / "scripts/alfworld_walkthroughs.py"))["planner"]
    plans = asyncio.run(planner(tasks, data))

    async def in_the_other_words(messages):
        reply = await plans(messages)
        if "Action: move" in reply:
            return reply.replace("move", "Put").replace(" to ", " in ")
        return reply.replace("put", "move").replace("in/on", "to")

    argv = list(sys.argv)
    settings = {"environment": "alfworld", "data": data, "max_steps": 20, "max_trials": 1}
    assert experience.gather(tasks, model=in_the_other_words, **settings).solved == 3
    _, old, new = experience.trajectories
    assert (old.steps[-1].observation[:11], new.steps[-1].observation[:12]) == ("You put the", "You move the")
    assert old.steps[0].observation.startswith("You are in the middle of a room.")
    assert ("arrive at loc" in old.transcript(), sys.argv) == (False, argv)


@pytest.mark.slow
@needs_engine
def test_a_dead_worker_is_an_error_and_is_replaced(experience, data):
    task = experience.read_tasks(ROOT / "tasks/alfworld.toml", data=data)[0]

    async def play():
        engine = AlfWorld(data, workers=1)
        async with engine.environment.start(task) as episode:
            os.kill(engine._workers[0]._process.pid, signal.SIGKILL)
            with pytest.raises(ExpelError, match="worker died"):
                await episode.step("", "look")
        async with engine.environment.start(task) as episode:
            seen = await episode.step("", "dance")
        await engine.close()
        return seen.text, seen.reward, seen.done

    assert asyncio.run(play()) == ("Nothing happens.", 0, False)


def test_a_success_in_a_world_is_an_example_and_feeds_extraction(experience, server):
    server.script = lambda request: "ADD: Keep going east." if role(request) == "writer" else "Action: east"
    assert experience.learn(["Leave the hall."], environment=Corridor).extract.applied == 1
    assert str(experience.run("Get out.", environment=Corridor)) == "Reward: 1"
    assert "Action: east\nObservation: You are at 2.\n\nThat task is over. The next one:\n\nGet out." in text_of(
        server.requests[-1]
    )


def test_another_site_than_webshop_stops_the_run(experience, server, site):
    site.script = lambda path, query: "<html>Please log in</html>"
    report = experience.gather([Task(id="fixed_0", instruction="Shoes")], environment="webshop", webshop_url=site.url)
    assert ("Is it a WebShop server?" in report.stopped, server.requests) == (True, [])


class Switch:
    state = "off"

    def act(self, command):
        self.state = command
        return f"It is {command}."

    def observe(self):
        return self.state

    def achieved(self, task):
        return self.state == "on"


class Button:
    def reset(self):
        return "off"

    def step(self, command):
        return command, float(command == "on"), True, False, {}


def turn_on(task, guidance, tools):
    return tools["act"]("on")


@pytest.mark.parametrize("setting", ["environment", "world"])
@pytest.mark.parametrize("place", [Switch, Button, lambda: Switch(), lambda task: Button()])
def test_either_setting_takes_either_kind_of_place(experience, caplog, setting, place):
    assert experience.gather(["Turn it on."], agent=turn_on, max_trials=1, **{setting: place}).solved == 1
    assert not [message for message in caplog.messages if "no effect" in message]


def test_the_place_of_a_call_replaces_the_configured_one_under_either_name():
    with Experience(environment="wiki", agent=turn_on, max_trials=1) as experience:
        assert experience.gather(["Turn it on."], world=Switch).solved == 1
        with pytest.raises(InputError, match="not both"):
            experience.gather(["Turn it on."], world=Switch, environment=Button)
