import pytest
from hypothesis import given
from hypothesis import strategies as st

from hindsight_envs.layouts import parse_layouts
from hindsight_jax import InputError

CLEAN = "prize 20  prize -2.5\nS.x  S#.\n#.G  ..G\n"


def parsed(text):
    return [(["".join(row) for row in cells], prize) for cells, prize in parse_layouts(text)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n    "),
        CLEAN.replace("  ", "\t"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("prize ", "Prize: "),
        CLEAN.upper(),
        CLEAN.lower(),
        "prize 20\nS.x\n#.G\nprize -2.5\nS#.\n..G",
    ],
)
def test_layouts_as_people_type_them(text):
    assert parsed(text) == [(["S.x", "#.G"], 20), (["S#.", "..G"], -2.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no world"),
        ("S.G", "line 1: expected a heading"),
        ("first prize 1\nSG", "line 1: expected 'prize'"),
        ("prize\nSG", "line 1: a prize is a number"),
        ("prize 1,5\nSG", "not '1,5'"),
        ("prize nan\nSG", "a prize is a number"),
        ("prize 1e39\nSG", "a prize is a number"),
        ("prize 1\nS.G\n..", "line 3: a row of 2 cells"),
        ("prize 1\nS . G", "line 2: found 3 rows"),
        ("prize 1 prize 2\nSG SG\n..", "line 3: found 1 rows"),
        ("prize 1\nS?G", r"line 2: unknown symbol '\?'"),
        ("prize 1\nSG\nprize 2\nSSG", "line 3: world 2 needs one S"),
        ("prize 1\nS..", "at least one G"),
        ("prize 1", "needs one S"),
        ("prize 1\nSG" + "." * 2000 + "\nprize 1\nS\nG" + "\n." * 2000, "exceed the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_layouts_name_the_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_layouts(text)


@given(st.data())
def test_any_worlds_survive_being_written_and_read(data):
    worlds = []
    for _ in range(data.draw(st.integers(1, 4))):
        width, height = data.draw(st.integers(2, 6)), data.draw(st.integers(1, 6))
        rest = data.draw(st.text(".#xG", min_size=width * height - 2, max_size=width * height - 2))
        cells = "".join(data.draw(st.permutations("SG" + rest)))
        rows = [cells[row * width :][:width] for row in range(height)]
        worlds.append((rows, data.draw(st.floats(-1e6, 1e6))))
    assert parsed("\n".join("\n".join([f"prize {p}", *rows]) for rows, p in worlds)) == worlds
