import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.loopback import text_of
from support.scripted import role

from expel import Experience, InputError, Task
from expel.redaction.redactor import redactor

# Put together here, so that no scanner takes this file for a leak.
KEY = "sk-" + "proj-" + "Zq7x" * 8
SECRETS = {
    "{}": [
        KEY,
        "ghp_" + "a1" * 18,
        "AKIA" + "Q7" * 8,
        "xoxb-" + "12-ab" * 4,
        "eyJ" + "a" * 12 + ".eyJ" + "b" * 12 + ".cc",
    ],
    "-----BEGIN RSA " + "PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----": ["MIIEabc"],
    'curl -H "Authorization: Bearer {}"': ["plainletters"],
    "postgres://admin:{}@db/shop": ["tiger"],
    '{{"api_key": "{}"}}': ["no digits here", "it's-secret99", r"a\"quote99"],
    r"login[{{\"password\": \"{}\"}}]": ["swordfish"],
    "export DB_PASSWORD={}": ["hunter22", "SuperSecretPass", "ab;cd1234x"],
    r'{{"stdout": "keys:\n{}"}}': [KEY],
    "My password is {}, sorry.": ["hunter22"],
    "密钥是{}。": [KEY],
    "AZURE_OPENAI_KEY={}": ["9f2c4e7a1b" * 3],
    "DB_PASS={}": ["tiger", "Tr0ub4dor&3"],
    "Cookie: theme=dark; session={}; lang=en": ["a81Kd0Qz" * 3],
    "curl -u bob:{} https://example.com": ["swordfish"],
    "mysql --password {} shop": ["swordfish"],
    "Server=db;Uid=bob;Pwd={};Pooling=true": ["swordfish"],
    "AccountName=shop;AccountKey={};": ["Zm9v+YmFy/Q" * 4 + "=="],
    "https://example.com/maps?key={}&q=York": ["b7Xk29LmQp" * 2],
    "https://hooks." + "slack.com/services/T01/B02/{}": ["Qw3rTy" * 4],
    "**Password:** {}": ["hunter22"],
    "postgres://admin:{}@db:5432/shop": ["up/down", "me@home"],
}


def traces(needle, folder="store"):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return [path.name for path in files if needle.lower().encode() in path.read_bytes().lower()]


@pytest.mark.parametrize(("frame", "secret"), [(frame, s) for frame, secrets in SECRETS.items() for s in secrets])
def test_credentials_are_redacted(frame, secret):
    assert secret[-5:] not in redactor()(frame.format(secret))


@pytest.mark.parametrize(
    "text",
    [
        "I forgot my password: reset it please.",
        "token = read_token2(path)",
        "Reset your password: https://example.com/reset",
        "If the password is expired/locked, ask for a new one.",
        'pad_token = "<pad>"',
        '{"token": "hello"}',
        "token = a+b+c+d",
        "connect(user=user, password=password, api_key=settings.api_key)",
        "PASSWORD=$DB_PASSWORD API_KEY=your-key-here",
        "max_tokens: 200000, max_token=100000, token = tokens[i+1]",
        "Use the task-management-software-suite or sk-learn-compatible-estimators.",
        "Order 88213, commit 9617bd7c0ffee9617bd7c0ffee9617bd7c0ffee1, https://shop.example:8080/a@b",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redactor()(text) == text


@pytest.mark.slow
@given(
    st.lists(st.sampled_from([KEY, "password=", "abc123", '"', " ", "token: ", "://a:", "@", "RED", "7"])).map("".join)
)
def test_redacting_again_never_mangles_a_mark(text):
    redact = redactor([re.compile(r"RED|7*")])
    assert not re.search(r"[\[\]]|RED|7", redact(redact(text)).replace("[REDACTED]", ""))


def test_no_credential_reaches_any_file(server, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "a-value-of-no-known-shape")
    text = f"Use {KEY}, a-value-of-no-known-shape, CUST-1234 and Rumpelstiltskin."
    own = [r"CUST-\d{4}", lambda text: text.replace("Rumpelstiltskin", "a name")]
    server.script = lambda request: (
        f"ADD: {text}" if role(request) == "writer" else f"Thought: {text}\nAction: Finish[no]"
    )

    def broken(task, guidance):
        raise OSError(text)

    task = {"id": KEY, "instruction": text, "expected": "yes", "note": [text], "password": "tiger", "CUST-1234": 1}
    with Experience("store", model="m", base_url=server.url, redact=own) as experience:
        experience.record(text, [{"action": text, "observation": text}], success=True, feedback=text)
        assert experience.learn([task], max_trials=2).complete
        assert KEY in text_of(server.requests[0]), "The agent still gets the task as it is."
        assert experience.gather([task], max_trials=3).calls == 2
        experience.gather([f"Other. {text}"], agent=broken, evaluator=lambda *_: True)
        experience.evaluate([task], agent=lambda _, guidance: "yes" if str(guidance) else text)
        assert "Use [REDACTED], [REDACTED], [REDACTED] and a name." in experience.insights.add(f"Mine. {text}").text
        assert (experience.status().tasks, len(experience.recall("Use").examples)) == (3, 1)
        for secret in (KEY, "no-known-shape", "CUST-1234", "Rumpelstiltskin", "tiger"):
            assert traces(secret) == []


def test_a_pattern_cannot_damage_our_own_fields(cli, jsonl):
    log = jsonl("log.jsonl", [{"task": "Order 88213", "answer": "41", "success": True}])
    cli("trajectories", "import", log, "--redact", r"\d{1,9}")
    assert cli("trajectories", "list", "--json")[0]["task"] == "Order [REDACTED]"
    assert "no regular expression" in cli("trajectories", "import", log, "--redact", "(", status=2)


@pytest.mark.slow
def test_deleting_leaves_no_trace_and_names_the_insights(experience, server, cli):
    def script(request):
        if role(request) == "writer":
            return "It says Zanzibar.\nADD: Go north." if "Zanzibar" in text_of(request) else "ADD: Be kind."
        return (
            f"Thought: {'Zanzibar' * ('Zanzibar' in text_of(request))}\nAction: Finish[{'notes' in text_of(request)}]"
        )

    server.script = script
    experience.learn([{"instruction": "Keep me.", "expected": "True"}])
    secret = [{"instruction": "Zanzibar " * 600, "expected": "True"}]
    experience.gather(secret, agent=lambda task, _: int(task.instruction))
    experience.learn(secret, chunk_size=1)
    Path("store/chroma").mkdir()  # So few tasks would not start an index.
    assert (len(experience.recall("Zanzibar").examples), bool(traces("Zanzibar"))) == (2, True)
    doomed, spent = [t.id for t in experience.trajectories.select(containing="Zanzibar")], experience.status().usage
    indexes = set(Path("store/chroma").iterdir())

    deletion = experience.trajectories.delete(*doomed)
    assert ([insight.text for insight in deletion.insights], traces("Zanzibar")) == (["Go north."], [])
    assert [example.task.instruction for example in experience.recall("Zanzibar").examples] == ["Keep me."]
    assert (indexes & set(Path("store/chroma").iterdir()), experience.status().usage) == (set(), spent)
    assert "deleted" in cli("insights", "show", "i2", "--store", "store")


def test_deleting_one_trial_spares_the_rest_and_the_work_goes_on(experience, server, cli):
    server.play("Finish[Zanzibar]", "Think again.", "Finish[no]", "Once more.", "Finish[yes]", "NONE")
    task = [{"instruction": "Errand.", "expected": "yes"}]
    experience.gather(task, max_trials=2)
    first, second = experience.trajectories
    with pytest.raises(InputError):
        experience.trajectories.delete(second.id, "ffffffffff")
    cli("trajectories", "delete", first.id[:8], "--store", "store")
    assert (list(experience.trajectories), traces("Zanzibar")) == ([second], [])
    assert experience.learn(task).complete
    assert [(t.trial, t.success) for t in experience.trajectories] == [(1, False), (2, True)]


def test_harmless_fields_of_metadata_are_kept():
    task = Task(instruction="a", metadata={"token": "hello", "has_password": True, "password": "tiger"})
    assert task.redacted(redactor()).metadata == {"token": "hello", "has_password": True, "password": "[REDACTED]"}


def test_the_author_of_an_altered_insight_or_skill_is_told(experience, caplog):
    experience.insights.add("Log in first.")
    assert not caplog.messages
    experience.insights.add(f"Log in with {KEY}.")
    Path("s.py").write_text(f'def log_in():\n    """Logs in."""\n    return "{KEY}"\n')
    experience.skills.add("s.py")
    assert ["credential" in message and KEY not in message for message in caplog.messages] == [True, True]


def test_deleting_takes_what_models_quoted_from_it(experience, server):
    doomed = experience.record("The code word is Zanzibar.", "Noted.", success=True)
    server.play("ADD: Mind the code word.\nEDIT 7: It says Zanzibar.")
    assert experience.extract().rejected == 1
    server.script = lambda request: "Zanzibar" if "Zanzibar" in text_of(request) else "north"
    assert experience.run("What is the code word?").answer == "Zanzibar"
    assert experience.evaluate([{"question": "Which word?", "answer": "north"}]).broken
    experience.trajectories.delete(doomed.id)
    assert (traces("Zanzibar"), len(experience.insights)) == ([], 1)
