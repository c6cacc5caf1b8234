"""Each entry of a list in config.yaml keeps its own comments, whatever happens to the others."""

from functools import partial
from textwrap import dedent

import pytest

from sika.config import model_list
from sika.config.editing import edit_config
from sika.config.locations import Locations

TOP = "# Our server.\nmodels:  # the first is the default\n"
A = "  # OK for customer data\n  - name: a  # do not rename\n    model: m  # cheap\n    # max_tokens: 5\n"
B = "  # NOT for customer data\n  # (abroad)\n  - {name: b, model: m}  # on trial\n"
C = "  -  # ours\n    name: c\n\n    # See the wiki.\n    model: m\n    # timeout: 9\n"
NEW = "  - name: d\n    model: m\n"
REST = "  # - name: retired\n# Nobody reads them.\nsuggestions:\n  enabled: false\n"

put_first, remove = (partial(partial, change) for change in (model_list.put_first, model_list.remove))


@pytest.fixture
def edited(tmp_path):
    def edit(text, change):
        (file := tmp_path / "config.yaml").write_bytes(text.encode())
        edit_config(Locations.find(tmp_path, file), change)
        return file.read_bytes().decode()

    return edit


@pytest.mark.parametrize(
    ("between", "rest", "newline", "has_indent"),
    [
        ("", REST, "\n", True),
        ("\n", f"\n{REST}", "\r\n", True),
        ("\n", "", "\n", False),
        ("", REST, "\n", False),
    ],
    ids=["tight", "spaced-crlf", "at-the-end", "no-indent"],
)
@pytest.mark.parametrize(
    ("change", "entries"),
    [
        (put_first("a"), [A, B, C]),
        (put_first("b"), [B, A, C]),
        (put_first("c"), [C, A, B]),
        (remove("a"), [B, C]),
        (remove("b"), [A, C]),
        (remove("c"), [A, B]),
        (partial(model_list.add, {"name": "d", "model": "m"}), [A, B, C, NEW]),
    ],
)
def test_comments_move_and_go_with_their_entry(edited, between, rest, newline, has_indent, change, entries):
    def file_of(entries):
        listed = between.join(entries) + rest.partition("# Nobody")[0]
        text = TOP + (listed if has_indent else dedent(listed)) + "".join(rest.partition("# Nobody")[1:])
        return text.replace("\n", newline)

    assert edited(file_of([A, B, C]), change) == file_of(entries)


def test_a_comment_that_stands_apart_stays(edited):
    apart = "\n  # Ask before you add one.\n\n"
    assert edited(TOP + A + apart + B + REST, remove("b")) == TOP + A + apart[:-1] + REST


def test_the_only_entry_takes_its_comments_and_no_others(edited):
    emptied = edited(TOP + A + REST, remove("a"))
    assert emptied == TOP.replace(":", ": []") + REST
    refilled = edited(emptied, partial(model_list.add, {"name": "d", "model": "m"}))
    assert refilled.split() == (TOP + NEW + REST).split()


@pytest.mark.parametrize("change", [put_first("b"), partial(model_list.update, "a", {"display_name": "A"})])
def test_comments_keep_their_entry_when_the_lines_have_to_be_written_anew(edited, change):
    text = dedent("""\
        models:
          # About a
          -   name: a
              model: &shared m
          # About b
          -   name: b
              model: *shared
        """)
    lines = [line.strip() for line in edited(text, change).splitlines()]
    assert [lines[lines.index(f"# About {name}") + 1] for name in "ab"] == ["- name: a", "- name: b"]
