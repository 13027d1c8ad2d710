"""EvoSkill's loop, with a scripted agent and scripted models: mechanics only."""

import re
from pathlib import Path

import pytest
from support.loopback import completion, error, text_of
from support.scripted import role

from expel import Experience, InputError, Task
from expel.skills.splits import split

COLOURS = ("amber", "blue", "cyan", "dun")
TASKS = [
    Task(id=f"{c}{n}", instruction=f"Code of {c} box {n}?", expected=f"K{c[0]}{n}700", metadata={"kind": c})
    for c in COLOURS
    for n in range(10)
]


def agent(task, guidance):
    """Right about the colours that its skills name, unless one tells it to give up."""
    told, (colour, number) = str(guidance), re.findall(r"of (\w+) box (\d+)", task.instruction)[0]
    return f"K{colour[0]}{number}700" if f"Mind {colour}" in told and "Give up" not in told else "unknown"


def proposal(name, change, action="create"):
    return f"Action: {action}\nSkill: {name}\nWhy: It lacks this.\nRelated: none\nChange: {change}"


def built(request):
    text = text_of(request)
    name, change = re.search(r"^name: (.*)", text, re.MULTILINE)[1], re.search(r"The request:\n> (.*)", text)[1]
    return f"```markdown\n---\nname: {name}\ndescription: For {name} boxes.\n---\n{change}\n```"


@pytest.fixture
def evolve(experience, server):
    def evolved(*proposals, into=experience, **settings):
        queue = list(proposals)
        server.script = lambda request: built(request) if role(request) == "builder" else queue.pop(0)
        return into.skills.evoskill(TASKS, **{"agent": agent, "group_by": "kind", "iterations": len(queue)} | settings)

    return evolved


@pytest.mark.parametrize(
    ("before", "after", "end"), [("", "", ""), ("---\n", "\n", ""), ("", "---\n", ""), ("---\n", "", "\n---")]
)
def test_a_skill_file_may_lack_the_hyphens_of_its_front_matter(experience, cast, before, after, end):
    file = f"{before}name: colours\ndescription: For boxes.\n{after}Mind amber. Mind blue.{end}"
    cast(actor=[proposal("colours", "Mind them.", "edit")], builder=[file])
    experience.skills.evoskill(TASKS, agent=agent, group_by="kind", iterations=1)
    skill = experience.skills.get("colours")
    assert (skill.description, skill.body) == ("For boxes.", "Mind amber. Mind blue.")


def test_splits_are_stratified_and_disjoint_and_batches_rotate():
    twin = TASKS[0].replace(id="twin")
    splits = split([*TASKS, twin], "kind", 0.3, 0.12)
    parts = [splits.training, splits.validation, splits.test]
    assert sorted(task.id for part in parts for task in part) == sorted(task.id for task in [*TASKS, twin])
    assert [len({task.instruction for task in part}) for part in parts] == [12, 4, 24]
    assert [TASKS[0] in part for part in parts] == [twin in part for part in parts]
    assert split(TASKS[::-1], "kind", 0.3, 0.12).validation == split(TASKS, "kind", 0.3, 0.12).validation
    batches = split(TASKS, "kind", 0.3, 0.12).batches(0)
    assert ["".join(task.id[0] for task in next(batches)) for _ in range(2)] == ["aabbcc", "ddaabb"]
    with pytest.raises(InputError, match="too few tasks"):
        split(TASKS[:2], None, 0.18, 0.12)


@pytest.mark.slow
def test_the_frontier_and_one_verdict_on_untouched_tasks(evolve, experience, server):
    seen = []

    def watched(task, guidance):
        seen.append(task.id)
        return agent(task, guidance)

    ideas = [proposal("a", "Mind amber."), proposal("x", "Give up."), proposal("b", "Mind blue.")]
    report = evolve(*ideas, proposal("a", "Mind amber. Mind cyan.", "edit"), agent=watched, frontier=2)
    assert [(g.verdict, g.parent, g.evicted) for g in report.history] == [
        ("improved", 0, None),
        ("discarded", 1, None),
        ("improved", 1, 0),
        ("improved", 3, 1),
    ]
    assert (report.frontier, report.test.verdict, report.test.arms["skills"].solved) == ({4: 0.75, 3: 0.5}, "helps", 24)
    tested = {task.id for task in split(TASKS, "kind", 0.18, 0.12).test}
    assert (set(seen[-64:]), tested & set(seen[:-64])) == (tested, set())
    assert [(skill.name, skill.score) for skill in experience.skills] == [("a", 0.75), ("b", 0.75)]
    assert "2. create x on program 1: discarded" in text_of(server.requests[4])
    assert ["700" in text_of(request) for request in server.requests] == [True, False] * 4
    later = experience.evaluate(TASKS, agent=agent, arms="none,skills")
    assert (later.tasks, later.excluded, later.overlap) == (32, 8, 0)


def test_a_worse_child_with_room_in_the_frontier_does_not_renew_patience(evolve):
    report = evolve(*(proposal(f"s{n}", "Try harder.") for n in range(9)), frontier=9)
    assert ([g.verdict for g in report.history], report.winner, report.test) == (["kept"] * 5, 0, None)


@pytest.mark.slow
@pytest.mark.parametrize(("parent", "parents"), [("best", [0, 1, 2, 3]), ("round-robin", [0, 0, 0, 1])])
def test_parent_selection(evolve, parent, parents):
    report = evolve(*(proposal(colour, f"Mind {colour}.") for colour in COLOURS), parent=parent)
    assert [generation.parent for generation in report.history] == parents


def test_a_skill_that_copies_an_answer_is_never_scored(evolve, server):
    task = split(TASKS, "kind", 0.18, 0.12).training[0]
    report = evolve(proposal("crib", f"{task.instruction} Say {task.expected}."))
    assert (report.history[0].verdict, len(server.requests)) == ("no usable skill", 1 + 3)
    assert "gives one task's answer away" in report.history[0].note


def test_the_proposer_tries_again_with_less(evolve, server):
    too_long = error(400, "This model's maximum context length is 9 tokens.")
    report = evolve(
        too_long, "Hm.", proposal("gone", "x", "delete"), proposal("a", "Mind amber."), iterations=1, train_share=0.3
    )
    assert [text_of(request).count("A failure:") for request in server.requests[:4]] == [6, 3, 2, 1]
    assert report.history[0].verdict == "improved"
    assert str(report).count("were shortened") == 1


@pytest.mark.parametrize("action", ["Create a new skill", "create a", "Edit."])
def test_a_proposals_action_may_have_more_words(evolve, action):
    assert evolve(proposal("a", "Mind amber.", action)).history[0].verdict == "improved"


def test_an_unusable_proposal_is_asked_for_again_with_its_fault(evolve, server):
    report = evolve("Action: create\nSkill: a\nWhy: It lacks this.", proposal("a", "Mind amber."), iterations=1)
    told = 'could not be used. It needs a line that starts with "Change:"'
    assert [told in text_of(request) for request in server.requests[:2]] == [False, True]
    assert report.history[0].verdict == "improved"


def test_neither_a_proposal_nor_a_skill_is_taken_from_a_reply_that_was_cut_off(experience, cast):
    file = "---\nname: a\ndescription: For boxes.\n---\nMind amber."
    prompts = cast(
        actor=[completion(proposal("a", "Mind amber, but"), "length"), proposal("a", "Mind amber.")],
        builder=[completion(f"{file} However, the", "length"), file],
    )
    report = experience.skills.evoskill(TASKS, agent=agent, group_by="kind", iterations=1)
    assert (report.history[0].proposal, experience.skills.get("a").body) == ("Mind amber.", "Mind amber.")
    assert all("It was cut off" in prompts[name][1] for name in ("actor", "builder"))


@pytest.mark.slow
def test_an_error_is_not_scored_and_a_stop_repeats_nothing(experience, server):
    tried, broken, began = [], {"blue"}, set()

    def flaky(task, guidance):
        began.update(["amber"] * ("Mind amber" in str(guidance)))
        if began and task.metadata["kind"] in broken:
            raise ConnectionError("down")
        tried.append((task.id, str(guidance)))
        return agent(task, guidance)

    server.script = lambda request: built(request) if role(request) == "builder" else proposal("a", "Mind amber.")
    settings = {"agent": flaky, "group_by": "kind", "iterations": 1}
    assert "--max-calls" in experience.skills.evoskill(TASKS, max_calls=1, **settings).stopped
    report = experience.skills.evoskill(TASKS, **settings)
    assert ("down" in str(report), report.complete, len(report.problems)) == (True, False, 1 + 2 * 8)
    assert (report.frontier, report.test.tasks, report.skills) == ({1: pytest.approx(1 / 3), 0: 0}, 24, ("a",))
    assert "pending" in experience.skills.get("a").note
    assert experience.skills.get("a").provisional
    broken.clear()
    for _ in range(2):
        report = experience.skills.evoskill(TASKS, **settings)
        assert (report.complete, report.skills, report.test.tasks) == (True, ("a",), 32)
    assert (len(server.requests), len(tried)) == (2, len(set(tried)))
    assert (experience.skills.get("a").score, experience.skills.get("a").note) == (0.25, "It lacks this.")


def failing(when):
    def flaky(task, guidance):
        return 1 / 0 if when(task.metadata["kind"], str(guidance)) else agent(task, guidance)

    return flaky


def test_a_task_that_always_raises_does_not_stop_the_search_and_is_no_failure(evolve, server):
    ideas = [proposal("a", "Mind amber."), proposal("c", "Mind cyan.")]
    report = evolve(*ideas, agent=failing(lambda kind, told: kind == "blue"))
    assert ([g.score for g in report.history], report.skills) == (pytest.approx([1 / 3, 2 / 3]), ("a", "c"))
    assert not any("blue box" in text_of(request) for request in server.requests)
    assert (report.complete, len(report.problems)) == (False, len(set(report.problems)))


@pytest.mark.slow
def test_errors_that_follow_a_skill_count_against_it(evolve):
    crashes = failing(lambda kind, told: "Crash" in told or ("Dodge" in told and kind != "amber"))
    ideas = [proposal("a", "Mind amber."), proposal("d", "Dodge."), proposal("x", "Crash.")]
    report = evolve(*ideas, agent=crashes, frontier=1)
    assert [(g.verdict, g.change) for g in report.history] == [
        ("improved", 0.25),
        ("discarded", 0),
        ("discarded", -0.25),
    ]
    assert (report.frontier, report.skills) == ({1: 0.25}, ("a",))


def test_an_agent_that_finishes_nothing_gives_no_score(evolve, server):
    report = evolve(proposal("a", "Mind amber."), agent=failing(lambda kind, told: True))
    assert (report.base_score, report.winner, len(report.problems), server.requests) == (None, None, 4, [])


@pytest.mark.slow
def test_the_winner_is_stored_beside_a_persons_skill_of_its_name(evolve, experience):
    Path("a").mkdir()
    Path("a/SKILL.md").write_text("---\nname: a\ndescription: Mine.\n---\nMine.")
    experience.skills.add("a")
    assert evolve(proposal("a", "Mind amber.")).skills == ("a-evolved",)
    assert [(skill.body, skill.status) for skill in experience.skills] == [
        ("Mine.", "untested"),
        ("Mind amber.", "verified"),
    ]


@pytest.mark.slow
def test_merging_keeps_the_better_runs_version(evolve, server, experience):
    runs = {"weak": [proposal("a", "Mind dun.")], "strong": [proposal("a", "Mind amber."), proposal("b", "Mind blue.")]}
    runs["other"] = [proposal("c", "Mind cyan.")]
    for name, proposals in runs.items():
        with Experience(name, model="m", base_url=server.url) as store:
            evolve(*proposals, into=store)
    experience.skills.merge("weak")
    assert [added.changed for added in experience.skills.merge("strong", "other", "weak")] == [True] * 3 + [False]
    assert [skill.body for skill in experience.skills] == ["Mind amber.", "Mind blue.", "Mind cyan."]
    assert experience.evaluate(TASKS, agent=agent, arms="none,skills").arms["skills"].solved == 24
    with pytest.raises(InputError, match="no store with skills"):
        experience.skills.merge("nowhere")
