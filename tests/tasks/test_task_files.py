import csv
import io
import json
import re
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import expel.tasks
from expel import Experience, InputError, Task


def read(name, content, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Experience().read_tasks(name, **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", '{"ID": 7, "Question": "Café, please?", "Answer": "007"}\n\n'),
        ("t.json", '[{"id": "7", "input": "Café, please?", "target": "007"}]'),
        ("t.csv", 'id,text,label\n7,"Café, please?",007\n,,\n'),
        ("t.CSV", "\ufeffId; Prompt ;Output\r\n7;Café, please?;007\r\n"),
        ("t.csv", 'Our tasks,,\n\nid,task,category\n7,"Café, please?",007'.encode("cp1252")),
        ("t.tsv", "id\tinstruction\texpected\n7\tCafé, please?\t007\n".encode("utf-16")),
    ],
)
def test_the_same_task_in_many_forms(name, content):
    assert read(name, content) == [Task(id="7", instruction="Café, please?", expected="007")]


def test_json_values_stay_as_written_and_other_fields_are_metadata():
    rows = '{"text": "a", "answer": 41.70, "weight": 0.5}\n{"text": "b", "answer": false}\n{"text": "c", "answer": 0}'
    tasks = read("t.jsonl", rows)
    assert ([task.expected for task in tasks], tasks[0].metadata) == (["41.70", "false", "0"], {"weight": 0.5})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"text": "a"}\n{"text": ', "t.jsonl, line 2: not valid JSON"),
        ("t.jsonl", '{"text": "a"}\n7', "line 2: a task is an object or a string"),
        ("t.jsonl", '{"text": " "}', "line 1: the instruction is empty"),
        ("t.jsonl", '{"text": "a", "answer": "c", "choices": ["a", "b"]}', "not one of the choices"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.csv", "body,team\na,b\nc,task\nd,e", "line 2: no instruction among the fields 'body', 'team'"),
        ("t.csv", 'text,label\n"a\nb",c\nd,e,f', "line 4: 3 values under 2 columns"),
        ("t.csv", 'text,label\n"a,b\nc,d', "line 2: the quotes do not match"),
        ("t.csv", "id,text\n1,a\n1,b", "line 3: the id '1' is used twice"),
        ("t.csv", "text,text\na,b", "two columns are named"),
        ("t.csv", "text,label\n", "holds no tasks"),
        ("t.csv", b"\x00\x81\xff", "Save it as UTF-8"),
        ("t.docx", "text", "must end in"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_its_line_and_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_columns_can_be_picked_and_rivals_get_a_warning(caplog):
    content = "ref,body,answer,label\nr1,Hello,x,y"
    [task] = read("t.csv", content, id_column="Ref", instruction_column="body")
    assert (task.id, task.instruction, task.expected) == ("r1", "Hello", "x")
    assert "--expected-column" in caplog.text
    assert read("t.csv", content, instruction_column="body", expected_column="label")[0].expected == "y"


def test_choices_come_from_the_row_the_option_or_the_answers():
    content = "text,label,choices\na,x,x|w\nb,y,"
    assert [task.choices for task in read("t.csv", content, choices="y,z")] == [("x", "w"), ("y", "z")]
    assert read("t.csv", content, choices="auto")[1].choices == ("x", "y")


def test_ids_are_stable_and_repeats_stay_apart():
    first = Experience().read_tasks(["a", {"text": "b"}, Task(instruction="a")])
    assert len({task.id for task in first}) == 3
    assert Experience().read_tasks(["b"])[0].id == first[1].id


def test_a_limit_is_a_seeded_sample_that_grows():
    def sample(limit, seed=0):
        return {task.id for task in Experience().read_tasks(map(str, range(100)), limit=limit, seed=seed)}

    assert sample(5) == sample(5) < sample(10) != sample(10, seed=1)


cell = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), min_size=1).filter(
    lambda text: text == text.strip()
)


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_is_written_is_read_back(rows, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("text", "label"), *rows])
    lines = "\n".join(json.dumps({"text": text, "label": label}, ensure_ascii=False) for text, label in rows)
    for tasks in (read("t.csv", table.getvalue()), read("t.jsonl", lines)):
        assert [(task.instruction, task.expected) for task in tasks] == rows


@pytest.mark.slow
def test_banking77_is_read_whole(data):
    tasks = Experience().read_tasks(data / "banking77" / "test.csv", choices="auto")
    assert (len(tasks), len(tasks[0].choices)) == (3080, 77)


def test_the_demo_has_no_near_copies():
    folder = Path(expel.tasks.__file__).parent / "demo"
    train, test = (Experience(config=folder / "demo.toml").read_tasks(folder / f"{n}.jsonl") for n in ("train", "test"))
    assert (len(train), len(test)) == (60, 100)
    words = [set(re.findall(r"\w+", task.instruction.lower())) for task in train + test]
    assert max(len(a & b) / len(a | b) for a, b in combinations(words, 2)) < 0.4


def test_an_empty_cell_from_pandas_is_missing():
    assert Experience().read_tasks([{"question": "a", "answer": float("nan")}])[0].expected is None


def test_one_dict_is_not_a_list_of_tasks():
    with pytest.raises(InputError, match="a list of"):
        Experience().read_tasks({"question": "a"})
