"""A user's agent of (task, guidance, tools): real environments, the real sandbox, and the real loop."""

import asyncio
import functools
import inspect
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from support.files import ROOT, blocks
from support.loopback import Raw, calling, text_of

from expel import Attempt, ExpelError, InputError, Task, Tools

TASK = "Open the door."


@pytest.fixture
def door():
    """Makes a Gymnasium-style environment. Its `log` holds all that reached any of them."""

    class Door:
        log = []  # noqa: RUF012

        def reset(self):
            self.log.append("reset")
            return "A door.", {}

        async def step(self, command):
            self.log.append(command)
            if command == "kick":
                raise ValueError("the engine fell over")
            await asyncio.sleep({"wait": 0.05, "sleep": 60}.get(command, 0))
            self.log.extend(["waited"] * (command == "wait"))
            return f"You {command}.", float(command == "open"), command == "open", False, {}

        def close(self):
            self.log.append("close")

    return Door


@pytest.fixture
def add(experience):
    def added(source):
        Path("skill.py").write_text(source)
        experience.skills.add("skill.py")

    return added


def plain(task, guidance, tools):
    assert isinstance(tools, Tools)
    assert (tools.observation, tools["act"]("knock"), tools.done) == ("A door.", "You knock.", False)
    assert (tools["act"](command="open"), tools.observation, tools.done) == ("You open.", "You open.", True)


async def awaiting(task, guidance, *, tools):
    for command in ("knock", "open"):
        await tools["act"](command)


@functools.wraps(awaiting)
def on_its_own_loop(*arguments, **named):
    return asyncio.run(awaiting(*arguments, **named))


class Player:
    async def __call__(self, task, guidance, tools):
        await awaiting(task, guidance, tools=tools)


@pytest.mark.parametrize("agent", [plain, awaiting, on_its_own_loop, Player(), functools.partial(awaiting)])
def test_the_actions_are_the_steps_and_the_reward_is_the_verdict(experience, door, agent):
    assert experience.gather([TASK], agent=agent, environment=door).solved == 1
    [trial] = experience.trajectories
    assert [step.texts[1:] for step in trial.steps] == [("", "A door."), ("knock", "You knock."), ("open", "You open.")]
    assert (trial.attempt.reward, door.log) == (1, ["reset", "knock", "open", "close"])


def test_the_agent_cannot_claim_a_reward_or_steps(experience, door):
    def boaster(task, guidance, tools):
        tools["act"]("knock")
        return Attempt(answer="Done.", reward=1, steps=[{"action": "open"}], state={"mood": "proud"})

    assert experience.gather([TASK], agent=boaster, environment=door, max_trials=1).solved == 0
    [attempt] = (trial.attempt for trial in experience.trajectories)
    assert ([step.action for step in attempt.steps], attempt.reward) == (["", "knock"], 0)
    assert (attempt.answer, attempt.state) == ("Done.", {"mood": "proud"})


@pytest.mark.parametrize(
    ("command", "limit", "taken", "said"),
    [
        ("knock", {"max_steps": 3}, 3, "No actions are left"),
        ("knock", {"max_repeats": 1}, 2, "No actions are left"),
        ("open", {}, 1, "The episode is over"),
    ],
)
def test_an_agent_that_never_stops_is_held_to_the_limit_and_judged(experience, door, command, limit, taken, said):
    heard = []

    def tireless(task, guidance, tools):
        while True:
            heard.append(tools["act"](command))

    report = experience.gather([TASK], agent=tireless, environment=door, max_trials=1, **limit)
    assert (report.complete, report.solved, door.log) == (
        True,
        command == "open",
        ["reset", *[command] * taken, "close"],
    )
    assert [said in text for text in heard] == [False] * taken + [True] * 5


def test_calls_that_come_together_take_turns_within_the_limit(experience, door):
    async def hasty(task, guidance, tools):
        await asyncio.gather(*(tools["act"]("wait") for _ in range(4)))

    assert len(experience.run(TASK, agent=hasty, environment=door, max_steps=2).attempt.steps) == 1 + 2
    assert door.log == ["reset", "wait", "waited", "wait", "waited", "close"]


def test_an_action_that_the_agent_stops_waiting_for_is_still_recorded(experience, door):
    async def impatient(task, guidance, tools):
        with suppress(TimeoutError):
            await asyncio.wait_for(tools["act"]("wait"), 0.02)

    assert experience.run(TASK, agent=impatient, environment=door).attempt.steps[-1].action == "wait"
    assert door.log == ["reset", "wait", "waited", "close"]


@pytest.mark.parametrize("tool", ["act", "force"])
@pytest.mark.parametrize("hides", [False, True])
def test_a_fault_of_the_environment_leaves_the_task_pending(experience, door, add, tool, hides):
    add('def force(command):\n    """Force it."""\n    try:\n        act(command)\n    except Exception:\n        pass')

    def agent(task, guidance, tools):
        for command in ("kick", "open"):
            with suppress(*[ExpelError] * hides):
                tools[tool](command)

    report = experience.evaluate([TASK], agent=agent, environment=door, arms="skills")
    without_guidance = ["reset", *["kick"] * (tool == "act"), "close"]  # It has no skill to call.
    assert (report.tasks, door.log) == (0, ["reset", "kick", "close", *without_guidance])
    assert "ValueError: the engine fell over (in step" in report.problems[0].message


def test_an_error_of_the_agent_closes_the_environment_and_a_finished_attempt_is_not_played_again(experience, door):
    def agent(task, guidance, tools):
        tools["act"]("open")
        return 1 / 0 if "window" in task.instruction else None

    for _ in range(2):
        report = experience.evaluate([TASK, "Open the window."], agent=agent, environment=door, arms="none")
        assert (report.arms["none"].solved, "ZeroDivisionError" in report.problems[0].message) == (1, True)
    assert (door.log.count("reset"), door.log.count("close")) == (3, 3)


@pytest.mark.slow
def test_after_a_timeout_the_agents_thread_reaches_nothing(experience, door):
    ended, errors = threading.Event(), []

    def slow(task, guidance, tools):
        for command in ("sleep", "open"):
            try:
                tools["act"](command)
            except Exception as error:
                errors.append(str(error))
        ended.set()

    report = experience.gather([TASK], agent=slow, environment=door, attempt_timeout=0.5)
    assert ended.wait(10)
    assert ("--attempt-timeout" in str(report), experience.status().pending_tasks) == (True, 1)
    assert (door.log, "attempt has ended" in errors[-1]) == (["reset", "sleep", "close"], True)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (lambda task, guidance, tools: awaiting(task, guidance, tools=tools), "must be written with async def"),
        (lambda task, guidance, tools: tools["jump"](), "has no tool jump. It has: act."),
        (lambda task, guidance, tools: tools["act"](), "The tool act(command: str) -> str was called wrongly"),
    ],
)
def test_a_mistake_with_the_tools_is_explained(experience, door, agent, message):
    assert message in str(experience.run(TASK, agent=agent, environment=door))


def test_named_actions_are_recorded_as_the_built_in_actor_writes_them(experience, jsonl):
    def reader(task, guidance, tools):
        assert "Give a name" in tools["search"].__doc__
        tools["search"]("Oslo")
        return tools["lookup"]("capital").split()[-1]

    settings = {"environment": "wiki", "corpus": jsonl("pages.jsonl", [{"title": "Oslo", "text": "Capital of Norway"}])}
    assert experience.gather([Task(instruction="Of what?", expected="Norway")], agent=reader, **settings).solved
    [trial] = experience.trajectories
    assert ([step.action for step in trial.steps], trial.attempt.reward) == (["Search[Oslo]", "Lookup[capital]"], None)


def test_a_users_functions_keep_their_signatures(experience, door):
    def stock(item: str, spare: int = 0):
        """How many there are."""
        return {"lamps": 12 + spare}[item]

    def clerk(task, guidance, tools):
        assert (str(inspect.signature(*tools)), tools["stock"].__doc__) == (
            "(item: str, spare: int = 0) -> str",
            stock.__doc__,
        )
        return tools["stock"]("lamps", 1)

    attempt = experience.run("Lamps?", agent=clerk, tools=[stock]).attempt
    assert (attempt.answer, attempt.steps[0].action) == ("13", 'stock[{"item": "lamps", "spare": 1}]')
    with pytest.raises(InputError, match="not both"):
        experience.run("Lamps?", agent=clerk, tools=[stock], environment=door)


def test_a_skill_is_one_step_and_only_the_arm_with_skills_has_it(experience):
    def crafter(task, guidance, tools):
        if "craft_planks" in tools:
            tools["craft_planks"](2)

    experience.skills.add(ROOT / "examples" / "planks.py")
    settings = {"agent": crafter, "world": "textcraft", "max_steps": 1, "skill_tokens": 20}
    result = experience.evaluate(["craft 8 oak planks"], arms="none,skills", **settings)
    assert [arm.solved for arm in result.arms.values()] == [0, 1]
    report = experience.run("craft 8 oak planks", **settings)
    assert (report.guidance.skills[0].body, report.attempt.steps[-1].action) == ("", "craft_planks(batches=2)")
    assert experience.skills.get("craft_planks").uses == 1


SKILLS = '''
def total(prices: list[float], note: open("made", "w"), rate=0.5, *, floor=2 * 3, unit: str | None = None):
    """Add the tax.

    The rate is a fraction."""
    return max(floor, sum(prices) * (1 + rate))

def peek():
    """Read a file."""
    return open("skill.py").read()

def search(words):
    """Shout."""
    return words.upper()

def knock():
    """Knock."""
    act("knock")

def knock_twice():
    """Knock twice."""
    knock()

async def go_home(page):
    """Go home."""
    await page.goto("/")
'''


def test_skills_that_only_compute_need_no_world_and_stay_in_the_sandbox(experience, add):
    add(SKILLS)

    def search(query):
        return query

    def agent(task, guidance, tools):
        assert {tool.__name__ for tool in tools} == {"search", "search_skill", "total", "peek"}
        assert str(inspect.signature(tools["total"])).replace("str | int | float | bool", "any") == (
            "(prices: list[float], note: any, rate: float = 0.5, *, floor: any | None = None, unit: str | None = None)"
            " -> str"
        )
        assert tools["total"].__doc__ == "Add the tax.\n\nThe rate is a fraction."
        with pytest.raises(TypeError, match="plain data"):
            tools["search_skill"](Path())
        calls = [tools["total"]([1, 1], "", floor=None), tools["search_skill"]("')\nx('"), tools["search"]("peek()")]
        return "|".join([*calls, tools["peek"]()])

    report = experience.run("Sum it.", agent=agent, tools=[search], skill_count=9, code_seconds=2)
    assert str(report).startswith("Returned: 6|Returned: ')\nX('|peek()|Error: "), str(report)
    assert not Path("made").exists()


def with_openai_agents(server, tools):
    from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
    from openai import AsyncOpenAI

    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=server.url, api_key="a-test-key"))
    agent = Agent("Player", model=model, tools=[function_tool(tool) for tool in tools])
    return Runner.run(agent, TASK, run_config=RunConfig(tracing_disabled=True))


def with_langgraph(server, tools):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="m", base_url=server.url, api_key="a-test-key")
    return create_agent(model, list(tools)).ainvoke({"messages": [{"role": "user", "content": TASK}]})


@pytest.mark.slow
@pytest.mark.parametrize("framework", [with_openai_agents, with_langgraph])
@pytest.mark.parametrize("awaited", [False, True])
def test_a_frameworks_history_adds_its_thoughts_and_other_calls(experience, server, door, add, framework, awaited):
    add('def enter(knocks, last="open"):\n    """Go in."""\n    act("knock")\n    act(last)')

    def clock() -> str:
        """Tell the time."""
        return "Noon."

    async def asynchronous(task, guidance, tools):
        return await framework(server, [*tools, clock])

    def blocking(task, guidance, tools):
        return asyncio.run(asynchronous(task, guidance, tools))

    calls = [("act", {"command": "push"}), ("clock", {}), ("enter", {"knocks": 1}), ("act", {"command": "push"})]
    replies = [calling(call, content=f"Now {call[0]}.") for call in calls]
    for number, reply in enumerate(replies):
        reply.body["choices"][0]["message"]["tool_calls"][0]["id"] = f"call{number}"
    server.play(*replies, "I am in.")
    report = experience.run(TASK, agent=asynchronous if awaited else blocking, environment=door)
    assert [step.texts[:2] for step in report.attempt.steps[1:]] == [
        ("Now act.", "push"),
        ("Now clock.", "clock[{}]"),
        ("Now enter.", "enter(knocks=1)"),
    ], str(report)
    assert (report.answer, report.attempt.reward) == ("I am in.", 1)


def test_an_agent_of_two_arguments_gets_no_tools(experience, door, caplog):
    def agent(task, guidance, tools=("mine",)):
        return Attempt(answer=tools[0], reward=1)

    assert (experience.run(TASK, agent=agent, environment=door).answer, door.log) == ("mine", [])
    assert "cannot act in the environment" in caplog.text
    experience.run(TASK, agent=agent, max_steps=2)
    assert "max_steps has no effect" in caplog.text
    with pytest.raises(InputError, match="must be named tools"):
        experience.run(TASK, agent=lambda task, guidance, kit: "")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_on_a_website(experience, site, add):
    add(SKILLS)
    site.script = lambda path, query: Raw(f"<h1>At {path}</h1>", headers={"Content-Type": "text/html"})

    def visitor(task, guidance, tools):
        assert ("knock" in tools, tools.image[:11]) == (False, "data:image/")
        assert "At /shop" in tools["act"]("await page.goto('/shop')")
        return tools["go_home"]()

    report = experience.run("Look around.", agent=visitor, world=site.url, screenshots=True, skill_count=9)
    assert 'heading "At /"' in str(report)
    assert report.attempt.steps[-1].action == "await go_home(page)"


def test_on_the_command_line(cli, jsonl, caplog):
    Path("mine.py").write_text(
        "def miner(task, guidance, tools):\n    while not tools.done:\n        tools['act']('get 1 sand')\n"
        "def talker(task, guidance):\n    return 'Hello.'"
    )
    tasks = jsonl("tasks.jsonl", [{"instruction": f"get {count} sand"} for count in (2, 3)])
    options = ["--world", "textcraft", "--max-steps", 2, "--max-trials", 1, "--json"]
    assert cli("gather", tasks, "--agent", "mine.py:miner", *options)["solved"] == 1
    assert "--max-steps has no effect" in cli("run", "Hi.", "--agent", "mine.py:talker", "--max-steps", 2) + caplog.text


def test_labels_do_not_teach_it_to_skip_its_steps(experience, server):
    server.script = lambda request: "NONE" if "insights" in text_of(request) else "Again."
    tasks = [Task(instruction="Lamps?", expected="12")]
    experience.learn(tasks, agent=lambda task, guidance, tools: "0", labels=True, max_trials=1)
    assert experience.status().successes == 0


def test_the_guide(experience, capsys):
    names = {"experience": experience, "my_llm": lambda system, user: "get 1 oak logs" * ("The commands" in system)}
    exec(blocks("docs/guides/environments.md", "python")[2], names)
    assert capsys.readouterr().out == "1.0\n"
