import subprocess
import sys
from pathlib import Path

import pytest
from support.scripted import parcels

from expel import Experience, InputError


def test_arguments_beat_variables_which_beat_the_file(monkeypatch):
    def limit(constructor=None, method=None):
        return len(Experience(limit=constructor).read_tasks(parcels(9), limit=method))

    Path("expel.toml").write_text("limit = 4")
    assert limit() == 4
    monkeypatch.setenv("EXPEL_LIMIT", "3")
    assert (limit(), limit(2), limit(2, 1)) == (3, 2, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("max_trails = 2", "expel.toml: there is no setting 'max_trails'. Did you mean 'max_trials'"),
        ("k = -1", "expel.toml: k cannot be -1"),
        ('arms = ["none", "best"]', "arms cannot be"),
        ('base_url = "localhost:8000"', "must start with http"),
        ('price = "3"', "IN/OUT"),
        ("model = gpt", "not valid TOML"),
    ],
)
def test_a_bad_setting_names_its_source(content, message):
    Path("expel.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        Experience()


def test_paths_in_a_settings_file_start_from_its_folder():
    Path("project").mkdir()
    Path("project/expel.toml").write_text('store = "kept"\nagent = "mine.py:answer"')
    Path("project/mine.py").write_text("def answer(task, guidance): return 'north'")
    with Experience(config="project/expel.toml") as experience:
        assert experience.gather(parcels(1)).solved == 1
    assert Path("project/kept/expel.db").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": "reactt"}, "Use auto, react"),
        ({"agent": "missing.py:answer"}, "Cannot load the agent"),
        ({"evaluator": "json:nothing"}, "no attribute 'nothing'"),
        ({"agent": lambda task: ""}, r"function of \(task, guidance\)"),
        ({"agent": "choose"}, "--choices"),
        ({"agent": "cot", "tools": [str.upper]}, "uses no tools"),
        ({"tools": [lambda text: text]}, "a name of its own"),
        ({"examples": "missing.jsonl"}, "Cannot read"),
        ({"embedder": "other"}, r"to Experience\("),
    ],
)
def test_bad_input_changes_nothing(experience, settings, message):
    with pytest.raises(InputError, match=message):
        experience.learn(parcels(1), **settings)
    assert not Path("store").exists()


def test_a_missing_key_or_answer_is_found_before_any_call(experience):
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        Experience(model="scripted").gather(parcels(1))
    with pytest.raises(InputError, match="no expected answer"):
        experience.gather([*parcels(1), "What now?"])


@pytest.mark.slow
def test_importing_is_light_and_leaves_no_trace():
    heavy = "{'torch', 'openai', 'chromadb', 'onnxruntime', 'scipy', 'transformers'}"
    code = f"import sys, expel.cli.groups; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
    assert not list(Path().iterdir())


def test_a_missing_extra_gives_the_install_command(experience, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r'pip install "\.\[local\]"'):
        experience.gather(parcels(1), model="local:any/model")


def test_a_mistyped_variable_gets_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("EXPEL_MAX_CALL", "0")
    monkeypatch.setenv("EXPEL_DATA", "elsewhere")
    Experience()
    assert caplog.messages == ["EXPEL_MAX_CALL is no setting. Did you mean EXPEL_MAX_CALLS?"]
