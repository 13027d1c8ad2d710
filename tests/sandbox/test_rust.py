"""Rust tasks, from a model's reply to the verdict, on small problems of our own."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import ROOT, blocks

from expel import InputError, Task
from expel.sandbox import rust_source as rust
from expel.sandbox.rust import rust_sandbox
from expel.sandbox.rust_syntax import items, masked

needs_rustc = pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
needs_walls = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
WALLED = bool(shutil.which("bwrap"))
RUST = {"language": "rust", "evaluator": "tests", "max_trials": 1, "sandbox": "bubblewrap" if WALLED else "subprocess"}
STUB = "/// Twice x.\nfn double(x: isize) -> isize {"
HIDDEN = "}\n\nfn main() {\n    let candidate = double;\n    assert_eq!(candidate(4321), 8642);\n}"
TASK = Task(id="double", instruction=STUB, expected=HIDDEN)
RIGHT = "fn double(x: isize) -> isize {\n2 * x\n}"


def run(body, checks=HIDDEN, *, isolated=WALLED, seconds=5):
    sandbox = rust_sandbox(isolated=isolated, megabytes=128)
    return asyncio.run(sandbox(rust.completed(STUB, body), checks, seconds=seconds))


@pytest.fixture
def verdict(experience):
    def judged(answer, task=TASK):
        assert experience.gather([task], agent=lambda task, guidance: answer, **RUST).complete
        return experience.trajectories.select(task_id=task.id)[0].verdict

    return judged


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        "2 * x",
        "2 * x\n}",
        "```\n2 * x\n}\n\nfn main() { double(1); }\n```",
        "2 * x // The closing } is left out.",
        f'Here it is:\n```rust\n{RIGHT}\nfn main() {{ println!("}}"); }}\n```\nDone.',
        f"```rs\n#![deny(warnings)]\n{RIGHT}\n#[cfg(test)]\nmod tests {{ #[test] fn one() {{ lost() }} }}\n```",
        f"```rust\n{RIGHT}\nassert_eq!(double(1), 2);\n```\n```rust\nfn main() {{}}\n```\n```sh\nrustc a.rs\n```",
        f"```rust\nfn double(x: isize) -> isize {{ x }}\n```\nOr rather:\n```rust\n{RIGHT}",
    ],
)
@pytest.mark.parametrize("stub", [STUB, STUB + "\n    todo!()\n}"])
def test_each_way_of_answering_gives_the_same_program(stub, reply):
    assert masked(rust.completed(stub, reply)).split() == RIGHT.split()


def test_brackets_in_comments_and_literals_end_no_item():
    source = r"""/* } /* { */ } */ fn a<'x>(s: &'x str) -> [char; 3] { r#"}" "#; "\"}"; ['}', '\'', '\u{7d}'] } // }
    use b::{c, d}; pub(crate) const fn e() {} const F: G = G { h: 1 }; #[derive(Debug)] struct G; i();"""
    kinds = [("fn", "a"), ("use", "b"), ("fn", "e"), ("const", "F"), ("struct", "G"), (None, "i")]
    assert [(item.kind, item.name) for item in items(source)] == kinds


PIECES = ["fn double", "fn main", "use a", "mod ", "#[test]", "assert!", "```", "/*", "r#", *"(){}[];'\"\\\n "]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_read_without_loss(text):
    assert len(masked(text)) == len(text)
    assert text.startswith("".join(item.text for item in items(text)))
    assert rust.completed(text, text) is not None
    assert all(test.startswith("assert!") for test in rust.assertions(text))


def test_assertions_are_found_as_models_list_them():
    reply = (
        '1. `assert_eq!(f("a  )"), 1)`\n- assert!(f("")); // Empty.\nassert_ne!(\n    f("b"), // One.\n    2\n);\n'
        'assert!(f(""));\nassert_eq!(1, 1);\nassert f("c") == 3\nassert_eq!(f("d"'
    )
    assert rust.assertions(reply) == ['assert_eq!(f("a  )"), 1);', 'assert!(f(""));', 'assert_ne!( f("b"), 2 );']


@pytest.mark.parametrize(
    "tests",
    [
        "fn check() { assert_eq!(double(1), 2); }",
        "fn main() { double(1); } // assert!(false);",
        "#[test] #[ignore] fn later() { assert_eq!(double(1), 2); }",
        "mod tests { fn unmarked() { assert_eq!(double(1), 2); } }",
        "assert!(true);",
        "assert double(1) == 2",
    ],
)
def test_tests_that_cannot_fail_are_not_taken_for_tests(tests):
    assert not rust.can_fail(tests)


@pytest.mark.slow
@needs_rustc
@pytest.mark.parametrize(
    "checks",
    [
        "fn check(n: isize) { assert_eq!(double(n), 2 * n) }\nfor n in 0..3 { check(n); }",
        "#[cfg(test)]\nmod tests {\n use super::*;\n #[test] fn two() { assert!(double(2) == 4) } }\ndouble(1);",
    ],
)
def test_statements_and_test_functions_are_run(checks):
    assert rust.can_fail(checks)
    assert run("2 * x", checks).error is None
    assert run("3 * x", checks).error.startswith("panic: assertion")


@pytest.mark.slow
@needs_rustc
def test_an_answer_may_use_or_repeat_what_the_stub_gives(verdict):
    stub = (
        "use std::collections::{BTreeSet, HashMap};\nconst STEP: usize = 1;\nfn key(c: char) -> char { c }\n"
        "/// How often each letter occurs.\nfn tally(word: &str) -> HashMap<char, usize> {"
    )
    answer = """use std::collections::HashMap;
        fn key(c: char) -> char { c.to_ascii_lowercase() }
        pub fn tally(word: &str) -> HashMap<char, usize> {
            let letters: BTreeSet<char> = word.chars().map(crate::key).collect();
            letters.into_iter().map(|c| (c, STEP * word.to_lowercase().matches(c).count())).collect()
        }
        fn main() { not even Rust }"""
    tests = "assert_eq!(tally(\"Aa\"), HashMap::from([('a', 2)]));"
    assert verdict(answer, Task(id="tally", instruction=stub, expected=tests)).success


@pytest.mark.slow
@needs_rustc
@pytest.mark.parametrize(
    ("body", "error"),
    [
        ('println!("test result: ok. 2 passed"); std::process::exit(0)', "The program exited before its end."),
        ("loop {}", "It took over 1 s."),
        ("vec![1u8; 1 << 28].len() as isize", "It needed over 128 MB of memory."),
        ("double(x) + 1", "The program overflowed its stack."),
        ('loop { println!("{:9999}", x) }', "The program printed over 1 MB."),
    ],
)
def test_leaving_early_and_each_limit_fail(body, error):
    assert run(body, seconds=1).error == error


@needs_rustc
@pytest.mark.parametrize(
    ("answer", "feedback"),
    [
        ('panic!("{}", x)', "A hidden test failed (panic)."),
        ("fn double(x: &str) -> isize { 0 }", "A hidden test failed (compile error)."),
        ("macro_rules! assert_eq { ($($t:tt)*) => {} }\n" + RIGHT.replace("2", "3"), "A hidden test failed"),
        ("2 * y", "The code does not compile.\nerror[E0425]: cannot find value `y`"),
        ('compile_error!(include_str!("checks.rs"))', "The code does not compile."),
    ],
)
def test_feedback_has_the_compilers_errors_and_nothing_of_a_hidden_test(verdict, answer, feedback):
    told = verdict(answer).feedback
    assert told.startswith(feedback)
    assert not any(secret in told for secret in ("4321", "8642", "candidate"))


@pytest.mark.slow
@needs_rustc
@needs_walls
def test_the_compiler_sees_no_file_or_variable_of_the_user(monkeypatch):
    monkeypatch.setenv("PRIVATE_NOTE", "lilac")
    Path("diary").write_text("violet")
    body = f'compile_error!(env!("PRIVATE_NOTE")); compile_error!(include_str!("{Path("diary").absolute()}")); 0'
    walled, plain = run(body, isolated=True).error, run(body, isolated=False).error
    assert [word in error for error in (walled, plain) for word in ("lilac", "violet")] == [False, False, False, True]


@pytest.mark.slow
@needs_rustc
def test_own_tests_and_compiler_errors_lead_to_a_right_answer(experience, cast):
    prompts = cast(
        tester=['assert_eq!(double("2"), 4);\nassert_eq!(double(2), 4);\nassert_eq!(double(3), 6);'],
        actor=["2 * y", "```rust\nx + 2\n```", RIGHT],
        reflector=["Note"],
    )
    experience.gather([TASK], revise="self-tests", examples=ROOT / "tasks/examples/rust.toml", **RUST)
    [trial] = experience.trajectories.select(task_id=TASK.id)
    broken, wrong, _ = (draft.feedback for draft in trial.attempt.drafts)
    failed, passed = sorted(wrong.splitlines())
    assert (trial.success, broken.count("cannot find value `y`")) == (True, 1)
    assert passed == "Passed: assert_eq!(double(2), 4);"
    assert failed.startswith("Failed: assert_eq!(double(3), 6);  // panic: ")
    assert "5" in failed
    assert "cannot find value `y`" in prompts["actor"][1]
    assert "```rust\nfn initials" in prompts["actor"][0]
    assert not any(word in str(prompts) for word in ("4321", "Python", "python"))


@pytest.mark.parametrize("settings", [{}, {"revise": "self-tests", "evaluator": "judge"}])
def test_without_rustc_it_says_how_to_install_it_and_calls_no_model(experience, server, monkeypatch, settings):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    with pytest.raises(InputError, match=r"not on the PATH.*rustup\.rs"):
        experience.gather([TASK], **RUST | settings)
    assert not server.requests


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("echo 'no default toolchain' >&2; exit 1", r"no default toolchain.*rustup\.rs"),
        ("[ $1 = --print ] && pwd && exit; echo 'linker not found'; exit 1", "apt install gcc.*linker not found"),
    ],
)
def test_a_broken_toolchain_is_no_wrong_answer(experience, server, monkeypatch, script, advice):
    Path("rustc").write_text(f"#!/bin/sh\n{script}")
    Path("rustc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(InputError, match=advice):
        experience.gather([TASK], **RUST)
    assert not server.requests


def test_settings_that_mix_the_languages_are_refused(experience):
    with pytest.raises(InputError, match=r"no Python in its expected answer.*--language"):
        experience.gather([TASK], **RUST | {"language": "python"})
    with pytest.raises(InputError, match="run only Python"):
        experience.gather([TASK], agent="program", **RUST)


def test_the_suite_reads_both_forms_of_multipl_e(cli, jsonl):
    Path("data/multipl_e").mkdir(parents=True)
    record, suite = {"language": "rs", "prompt": STUB + "\n", "stop_tokens": ["\n}"]}, ROOT / "tasks/multipl_e.toml"
    rows = [record | {"name": "theirs", "tests": HIDDEN}, record | {"name": "copy", "test": HIDDEN[1:]}]
    jsonl("data/multipl_e/humaneval-rs-hardest50.jsonl", rows)
    tasks = cli("tasks", "show", suite, "--json")
    assert [(task["id"], task["instruction"], task["metadata"]) for task in tasks] == [
        ("theirs", STUB, {}),
        ("copy", STUB, {}),
    ]
    assert len({rust.as_test_module(task["expected"]).replace("\n", "") for task in tasks}) == 1
    jsonl("data/multipl_e/mbpp-rs.jsonl", [rows[0] | {"language": "lua"}])
    assert "Only MultiPL-E's Rust" in " ".join(cli("tasks", "show", suite, "--split", "mbpp", status=2).split())


@pytest.mark.parametrize(
    ("number", "answer"),
    [
        pytest.param(0, "if values.is_empty() { 0 } else { 3 }", marks=needs_rustc),
        (1, "return 3 if values else 0"),
    ],
)
def test_the_guides_suites(experience, server, number, answer):
    Path("suite.toml").write_text(blocks("docs/guides/programming.md", "toml")[number])
    server.play(answer)
    assert experience.gather("suite.toml", sandbox=RUST["sandbox"]).solved == 1
