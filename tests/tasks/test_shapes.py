"""Task files in the shapes that people and their tools give them."""

import datetime
import json
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest

from expel import Experience, InputError

PICTURE = "data:image/png;base64," + "iVBORw0KGgo" * 8000
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where?"}]


def read(content, name="t.jsonl", **options):
    Path(name).write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)), "utf-8")
    return Experience().read_tasks(name, **options)


@pytest.mark.parametrize(
    ("row", "instruction", "expected"),
    [
        ({"input": "Where?", "expected_output": "Oslo", "category": "maps"}, "Where?", "Oslo"),
        ({"instruction": "Add.", "input": "1, 2", "output": "3"}, "Add.\n\nContext:\n1, 2", "3"),
        ({"instruction": "Add.", "input": "", "output": "3"}, "Add.", "3"),
        ({"input": {"question": "Who?"}, "expectedOutput": {"team": "sales"}}, "Who?", '{"team": "sales"}'),
        ({"inputs": {"land": "NO", "question": "Where?"}, "outputs": {"answer": "Oslo"}}, "Where?\n\nland: NO", "Oslo"),
        ({"input": CHAT, "ideal": ["Oslo", "Christiania"]}, "Be brief.\n\nWhere?", ("Oslo", "Christiania")),
        ({"item": {"question": "Where?", "ground_truth": "Oslo"}}, "Where?", "Oslo"),
        ({"messages": [*CHAT, {"role": "assistant", "content": "Oslo"}]}, "Be brief.\n\nWhere?", "Oslo"),
        ({"conversations": [{"from": "human", "value": "Where?"}, {"from": "gpt", "value": "Oslo"}]}, "Where?", "Oslo"),
        ({"prompt": "Where?", "completion": " Oslo\n"}, "Where?", "Oslo"),
        ({"vars": {"land": "Norway"}, "assert": [{"type": "equals", "value": "Oslo"}]}, "Norway", "Oslo"),
        ({"input": "Which?", "choices": ["oak", "tin", "wool"], "target": "B"}, "Which?", "tin"),
        ({"question": "Which?", "options": {"A": "oak", "B": "tin"}, "answer": "(B)"}, "Which?", "tin"),
        ({"question": "Which?", "choices": {"text": ["oak", "tin"], "label": [1, 2]}, "answerKey": 2}, "Which?", "tin"),
        ({"question": "Which?", "A": "oak", "B": "tin", "answer": "B"}, "Which?", "tin"),
        (
            {"question": {"stem": "Which?", "choices": [{"label": "A", "text": "oak"}]}, "answerKey": "A"},
            "Which?",
            "oak",
        ),
        ({"question": "Who?", "answers": {"text": ["Ann"], "answer_start": [4]}}, "Who?", ("Ann",)),
        ({"inputs": {"q": "Who?"}, "outputs": {"output": {"type": "ai", "data": {"content": "Ann"}}}}, "Who?", "Ann"),
        ({"messages": [CHAT[1], {"role": "assistant", "content": "Oslo"}], "category": "maps"}, "Where?", "Oslo"),
        ({"question": "Sort.", "answer": "[1, 2]"}, "Sort.", "[1, 2]"),
        (
            {"input": [CHAT[1], {"role": "assistant", "content": "Which land?"}, {"role": "user", "content": "NO"}]},
            "User: Where?\n\nAssistant: Which land?\n\nUser: NO",
            None,
        ),
    ],
)
def test_a_row_is_read_as_its_author_meant(row, instruction, expected):
    [task] = read([row])
    assert (task.instruction, task.expected) == (instruction, expected)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("langfuse.csv", 'id,status,input,expectedOutput\n1,ACTIVE,"{""question"": ""Where?""}",Oslo'),
        ("langsmith.csv", "input_question,output_answer\nWhere?,Oslo"),
        ("langsmith.csv", "inputs.question,outputs.answer\nWhere?,Oslo"),
        ("promptfoo.csv", "ask,__expected,__description\nWhere?,equals: Oslo,The capital"),
        ("promptfoo.yaml", "tests:\n- vars: {ask: 'Where?'}\n  assert:\n  - type: equals\n    value: Oslo"),
        ("t.csv", "Returns desk, week 12\nquestion,answer\nWhere?,Oslo"),
        ("t.csv", "Returns desk;12 March\nQuestion;Expected Output\nWhere?;Oslo"),
        ("t.csv", "Returns desk;12 March\n\nquestion,answer\nWhere?,Oslo"),
        ("t.csv", "question,answer\nWhere?,\"['Oslo']\""),
    ],
)
def test_exports_and_titles(name, content):
    [task] = read(content, name)
    assert (task.instruction, task.answers) == ("Where?", ("Oslo",))


def test_one_column_holds_the_answers_of_a_whole_file():
    rows = [{"question": "a", "answer": "1", "category": "m"}, {"question": "b", "category": "m"}]
    assert [task.expected for task in read(rows)] == ["1", None]


def test_values_as_other_programs_write_them(caplog):
    assert read("question,answer\nWhere?,['Mumbai' 'Bombay']", "t.csv")[0].expected == ("Mumbai", "Bombay")
    assert read('input,expectedOutput\nWhere?,"""Oslo"""', "t.csv")[0].expected == "Oslo"
    tasks = read("defaultTest: {vars: {}}\ntests:\n- {text: a, answer: no}\n- {text: b, answer: ~}", "t.yaml")
    assert ([task.expected for task in tasks], "not 'defaultTest'" in caplog.text) == (["no", None], True)
    read([{"question": f"Q{n}", "choices": ["1", "2", n], "answer": 1} for n in "34"])
    assert "--choices-from" in caplog.text
    with pytest.raises(InputError, match="would fill in"):
        read([{"vars": {"word": "cat"}, "assert": [{"type": "equals", "value": "{{word}}"}]}])


def test_dotted_paths_and_several_context_columns():
    row = {"q": {"text": "Where?"}, "policy": "Be kind.", "user": {"land": "NO"}, "answers": [{"text": "Oslo"}]}
    [task] = read(
        [row], instruction_column="q.text", expected_column="answers.text", context_column="policy, user.land"
    )
    assert (task.instruction, task.expected) == ("Where?\n\npolicy:\nBe kind.\n\nuser.land:\nNO", ("Oslo",))
    with pytest.raises(InputError, match=r"no instruction among .*'q.text'.* --instruction-column"):
        read([row])


def test_a_run_says_once_how_the_columns_were_read(cli):
    Path("t.csv").write_text("question,policy,country,answer,label\na,p,NO,yes,x\nb,p,NO,yes,x\na,p,NO,no,x")
    for words in (["tasks", "show"], ["gather", "--model", "m", "--max-trials", 1]):
        said = " ".join(cli(*words, "t.csv").split())
        assert said.count("Read 'question' as the instruction, 'answer' as the expected answer.") == 1
        assert said.count("Not read: 'policy', 'country'.") == said.count("'label' could also be") == 1
        assert said.count("different expected answers") == 1


@pytest.mark.slow
def test_an_evaluator_finds_the_answers_column_in_the_metadata_and_an_agent_does_not(experience):
    seen = []
    report = experience.gather(
        [{"input": "Where?", "ground_truth": "Oslo", "land": "NO"}],
        agent=lambda task, _: seen.append(task.metadata) or "Oslo",
        evaluator=lambda task, attempt: task.metadata["ground_truth"] == attempt.answer,
    )
    assert (report.solved, seen) == (1, [{"land": "NO"}])


def test_options_stay_as_they_are_for_an_agent_or_a_prompt_that_shows_them_itself():
    rows = [{"question": "Which?", "options": ["oak", "tin"], "answer": "B"}]
    for options in ({"agent": lambda task, guidance: "B"}, {"context_column": "options"}):
        [task] = read(rows, **options)
        assert (task.expected, task.choices) == ("B", ())


def test_numbers_count_the_choices_only_where_that_is_certain():
    def answers(*given, choices=("oak", "tin", "wool"), **options):
        rows = [{"question": f"Q{n}", "choices": choices, "answer": answer} for n, answer in enumerate(given)]
        return [task.expected for task in read(rows, **options)]

    assert (answers(0, 1), answers(3, 2), answers(1, choices_from=0)) == (["oak", "tin"], ["wool", "tin"], ["tin"])
    assert answers(0, 2, choices=["2", "5", "9"]) == ["2", "9"]
    assert answers("a", "B", choices=["B", "A"]) == ["A", "B"]
    with pytest.raises(InputError, match="from 0 or from 1"):
        answers(1, 2)
    with pytest.raises(InputError, match=r"line 2: .*'E' is not one of the choices"):
        answers("A", "E", "B")


def test_an_assertion_is_never_taken_for_the_answer():
    content = "language,input,__expected\nFrench,Hello,icontains:bonjour"
    for options in ({}, {"expected_column": "__expected"}):
        with pytest.raises(InputError, match=r"icontains.*--evaluator judge"):
            read(content, "t.csv", **options)
    [task] = read(content, "t.csv", evaluator="judge")
    assert (task.instruction, task.expected) == ("Hello\n\nlanguage: French", "icontains: bonjour")


def test_an_image_never_enters_a_prompt(caplog):
    row = {"question": "What is this?", "photo": PICTURE, "answer": "A cat"}
    assert (read([row])[0].instruction, "Not read: 'photo'" in caplog.text) == ("What is this?", True)
    part = {"type": "image_url", "image_url": {"url": PICTURE}}
    for content, options in (([row], {"context_column": "photo"}), ([{"input": row}], {})):
        with pytest.raises(InputError, match=r"photo' holds an image"):
            read(content, **options)
    with pytest.raises(InputError, match="'input' holds an image"):
        read([{"input": [{"role": "user", "content": [part]}]}])


def test_a_spreadsheet(caplog):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tasks")
    answers = [7, 0.1 + 0.2, "007", True, datetime.date(2026, 3, 1), 1e-7]
    for row in (["Returns desk", "week 12"], [], [None, "Question", "Answer"], *([None, f"Q{a}", a] for a in answers)):
        sheet.append(row)
    book.save("t.xlsx")
    tasks = Experience().read_tasks("t.xlsx")
    assert [task.expected for task in tasks] == ["7", "0.3", "007", "true", "2026-03-01", "0.0000001"]
    assert "only the sheet 'Tasks' is read" in caplog.text


def test_a_workbook_with_tasks_on_several_sheets_asks_which():
    book = openpyxl.Workbook()
    for name in ("January", "February"):
        sheet = book.create_sheet(name)
        for row in (["question", "answer"], [f"What is due in {name}?", "rent"]):
            sheet.append(row)
    book.save("t.xlsx")
    for split in (None, "March"):
        with pytest.raises(InputError, match="Choose with --split: January, February"):
            Experience(split=split).read_tasks("t.xlsx")
    [task] = Experience(split="february").read_tasks("t.xlsx")
    assert (task.instruction, task.metadata) == ("What is due in February?", {})


def test_parquet():
    rows = [{"question": "Where?", "answers": ["Oslo", "Kristiania"], "scan": b"\x89PNG", "day": datetime.date.min}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "t.parquet")
    [task] = Experience().read_tasks("t.parquet")
    assert (task.instruction, task.expected, task.metadata["day"]) == ("Where?", ("Oslo", "Kristiania"), "0001-01-01")
    pyarrow.parquet.write_table(pyarrow.table({"text": ["a"], "label": pyarrow.array([0.1], "float32")}), "t.parquet")
    assert Experience().read_tasks("t.parquet")[0].expected == "0.1"


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xlsx", "text", "cannot be read as a spreadsheet"),
        ("t.parquet", "text", "cannot be read as Parquet"),
        ("t.toml", "a." * 30_000 + "a = 1", "nested too deeply"),
        ("t.toml", '["a b".' + '"a b" . ' * 9000 + "a]", "nested too deeply"),
        ("t.yaml", "- a: [", "not valid YAML"),
        ("t.yaml", ALIASES, "far too large"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_that_cannot_be_read_is_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("i.csv", "text,count\n#ff0000 means an alert.,3\nTotal,3\n"),
        ("i.csv", "```csv\ntext,count\n#ff0000 means an alert.,3\n```\n"),
        ("i.md", "# Rules\n- #ff0000 means an alert.\n"),
        ("i.md", "-\t\n  #ff0000 means an alert.\n## More"),
    ],
)
def test_a_list_of_insights_takes_in_no_footer(experience, name, content):
    Path(name).write_text(content)
    experience.insights.import_file(name)
    assert [insight.text for insight in experience.insights] == ["#ff0000 means an alert."]


def test_several_answers_survive_an_export_of_trajectories(experience):
    experience.gather([{"question": "Well?", "answer": ["yes", "aye"]}])
    experience.trajectories.export_file("log.jsonl")
    with Experience("copy") as copy:
        copy.trajectories.import_file("log.jsonl")
        assert [trajectory.task.expected for trajectory in copy.trajectories] == [("yes", "aye")]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("empty", [None, {}, {"answer": None}])
@pytest.mark.parametrize(("asked", "answered"), [("inputs", "outputs"), ("input", "expectedOutput")])
def test_only_the_row_without_outputs_lacks_an_answer(asked, answered, empty, named):
    outputs = [empty, {"answer": "Oslo"}, {"answer": "Rome"}]
    rows = [{asked: {"question": f"Where is {n}?"}, answered: one} for n, one in enumerate(outputs)]
    options = {"expected_column": f"{answered}.answer"} if named else {}
    assert [task.expected for task in read(rows, **options)] == [None, "Oslo", "Rome"]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('input,expectedOutput\n"{""q"": 1}",null\n"{""q"": 2}","{""answer"": 7}"', [None, "7"]),
        ('input,expectedOutput\n"{""q"": 1}",\n"{""q"": 2}","{""output"": 7}"', [None, "7"]),
        ("input_q,output_a,output_b\nOne,,\nTwo,7,8", [None, '{"a": "7", "b": "8"}']),
        ("input,expected_output\nWhat is JSON's None?,null", ["null"]),
    ],
)
def test_an_empty_answer_in_an_exported_table(table, expected):
    assert [task.expected for task in read(table, "t.csv")] == expected


SPLITS = {"train": [["Pay.", "billing"], ["Ship.", "post"]], "test": [{"text": "Bill.", "label": "billing"}], "v": 1}


def test_a_split_is_chosen_by_name():
    text = json.dumps(SPLITS, indent=1)
    assert [[t.instruction, t.expected] for t in read(text, "t.json", split="train")] == SPLITS["train"]
    assert [t.instruction for t in read(text, "t.json", split="test")] == ["Bill."]
    assert len(read(json.dumps({"train": SPLITS["train"]}), "t.json")) == 2
    assert [t.expected for t in read("text,label,split\nA,a,train\nB,b,test", "t.csv", split="test")] == ["b"]


@pytest.mark.parametrize(
    ("content", "split", "message"),
    [
        (SPLITS, None, "several splits. Choose with --split: train, test"),
        (SPLITS, "dev", "no split 'dev'. Choose with --split: train, test"),
        ([{"text": "Pay."}], "train", "has no splits"),
        ({"train": [["Pay.", "billing"], ["a", "b", "c"]]}, "train", "train, entry 2: a task is"),
    ],
)
def test_a_split_is_never_guessed(content, split, message):
    with pytest.raises(InputError, match=message):
        read(json.dumps(content), "t.json", split=split)


@pytest.mark.parametrize(("name", "first", "count"), [("choice", 0, 5), ("ending", 0, 4), ("Option ", 1, 12)])
def test_numbered_columns_are_choices(name, first, count):
    choices = {f"{name}{n}": f"Town {n}" for n in range(first, first + count)}
    label = first + count - 1 if first else 2
    [task] = read([{"question": "Where?", **choices, "label": label}])
    assert (task.choices, task.expected) == (tuple(choices.values()), f"Town {label}")
    assert read([{"question": "Where?", **choices}])[0].choices == task.choices


@pytest.mark.parametrize("footer", ["", "Total,,,,3", "```"])
def test_a_table_of_choices_from_pandas(footer):
    table = f"question,choice0,choice1,choice2,label\nWhere?,Oslo,,Bern,2.0\nWho?,Ann,Bo,Cy,\n{footer}"
    assert [task.expected for task in read(table, "t.csv")] == ["Bern", None]


def test_text_that_only_looks_like_a_footer_or_a_picture_is_a_task():
    table = 'text,label\n"Is data:image/png;base64,iVBOR... valid?",no\nTotal,sum'
    assert [task.expected for task in read(table, "t.csv")] == ["no", "sum"]


def test_an_empty_choice_keeps_its_number():
    table = "question,option1,option2,option3,option4,label\nWhere?,Oslo,,Bern,Rome,3\nWho?,Ann,Bo,Cy,Di,4"
    first, second = read(table, "t.csv")
    assert (first.choices, first.expected, second.expected) == (("Oslo", "Bern", "Rome"), "Bern", "Di")
