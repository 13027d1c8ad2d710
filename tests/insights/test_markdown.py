"""Insights in Markdown, as an agent reads them and as a parser does."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from expel.core.text import one_line
from expel.insights.files import read_insights
from expel.insights.markdown import as_item, passages

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
ONE_ITEM = ["bullet_list_open", "list_item_open", "paragraph_open", "inline", "paragraph_close", "list_item_close"]
MARKUP = [
    *("Import from @app/core as Array<T>", "![a[b]](http://x.test/p.png)", "Read [this][ref] or [ref].", "# Heading"),
    *("[ref]: http://x.test", "> Quoted", "1. First", "- Nested", "```sh", "<http://x.test>", "Open __init__.py", "--"),
    *("`npm test`", "`` x ``", r"Match \* and &amp;", "A ` and <b>", "[ ] Later", "http://x.test"),
]


def assert_inert(text, item):
    tokens = PARSER.parse(f"{item}\n\n[ref]: http://x.test\n")
    assert [token.type for token in tokens[:-1]] == ONE_ITEM
    assert {child.type for child in tokens[3].children} <= {"text", "code_inline"}
    assert not [child for child in tokens[3].children if child.type == "text" and "@a" in child.content]
    assert text in item


@pytest.mark.parametrize("name", ["list.md", "AGENTS.md"])
def test_markup_is_read_as_written_and_does_nothing(experience, name):
    for text in MARKUP:
        experience.insights.add(text)
    experience.insights.export_file(name)
    items = [line for line in Path(name).read_text(encoding="utf-8").splitlines() if line.startswith("- ")]
    for text, item in zip(MARKUP, items, strict=True):
        assert_inert(text, item)
    assert [insight.text for insight in read_insights(Path(name))] == MARKUP


PIECES = [*"\\`[]()!<>*_~#-+=|&:; a•", "@a", "``", "1.", "[ref]", "<a>", "&lt;", "[x] ", "never "]


@pytest.mark.slow
@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES)).map(lambda pieces: one_line("".join(pieces))).filter(bool))
def test_any_text_is_inert_and_reads_back(text):
    assert_inert(text, item := as_item(text))
    assert [(one.text, one.is_rule) for one in passages(item, for_an_agent=False)] == [(text, True)]


def test_ordinary_text_stays_bare():
    assert as_item(text := "Run `make lint` if a < b, or 2 * 3 is snake_case.") == f"- {text}"


def test_an_export_with_backslashes_still_reads():
    Path("old.md").write_text(r"- Import from \@app/core as Array\<T>, not `\@x`.")
    assert [insight.text for insight in read_insights(Path("old.md"))] == [
        r"Import from @app/core as Array<T>, not `\@x`."
    ]


GUIDE = """---
applies: all
---
# Depot

This file describes the depot's code.

- [Style](#style)
- `src/`: Core library.
- **Database**: Postgres

@docs/more.md

## Style

Never commit a secret. Keys belong
in the vault.

> [!NOTE]
> Prefer small changes.

- Use tabs
- Crate names are prefixed with `depot-`.
- [ ] Read [the guide](docs/guide.md) first.

Run the tests with:

```sh
make test
```

Keep handlers short. Here is one:

```python
def handle():
    pass
```

Before you commit:

- Run the linter.
- Update the changelog.

Use these prefixes:

- `fix`
- `feat`

| Command | Purpose |
|---|---|
| make | builds |

## Don't

- Push to main.

## Sonstiges

Schreibe Kommentare auf Englisch.

コミットの前にテストを実行すること。
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_guide_for_agents_gives_whole_rules_and_names_the_rest(caplog, newline):
    Path("AGENTS.md").write_text(GUIDE, "utf-8", newline=newline)
    assert [insight.text for insight in read_insights(Path("AGENTS.md"))] == [
        "Never commit a secret. Keys belong in the vault.",
        "Prefer small changes.",
        "Use tabs",
        "Crate names are prefixed with `depot-`.",
        "Read [the guide](docs/guide.md) first.",
        "Run the tests with: `make test`",
        "Keep handlers short.",
        "Before you commit: Run the linter.",
        "Before you commit: Update the changelog.",
        "Use these prefixes: - `fix` - `feat`",
        "Don't: Push to main.",
        "Schreibe Kommentare auf Englisch.",
        "コミットの前にテストを実行すること。",
    ]
    assert [line.strip() for line in caplog.messages[0].splitlines()[1:]] == [
        "line 6: This file describes the depot's code.",
        "line 8: [Style](#style)",
        "line 9: `src/`: Core library.",
        "line 10: **Database**: Postgres",
        "line 12: @docs/more.md",
        "line 32: Here is one:",
        "line 34: def handle(): pass",
        "line 49: Command Purpose make builds",
    ]


@pytest.mark.parametrize("opening", ["", "# Lessons\n\n", "Follow these rules:\n", "Rules:\n\n"])
def test_a_plain_list_keeps_its_terse_items(opening):
    Path("mine.md").write_text(f"{opening}• Refunds: billing\n• Brevity\n", "utf-8")
    assert [insight.text for insight in read_insights(Path("mine.md"))] == ["Refunds: billing", "Brevity"]
