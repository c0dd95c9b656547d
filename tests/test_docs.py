import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest

import hindsight_jax as hj
from hindsight_experiments import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDES = ["step-sizes", "adding-an-environment", "adding-a-baseline", "resuming"]
# A flag that is given again counts as given last.
SMALLER = {
    "sweep": "--seeds 1 --episodes 10",
    "plot": "--kind sensitivity --metric advantage_mse --format png",
    "analyze": "--samples 40 --horizon 2",
}


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(examples(page, "sh")).replace("\\\n", "").splitlines()
    split = (shlex.split(line, comments=True) for line in lines)
    return [words[words.index("hindsight") + 1 :] for words in split if "hindsight" in words]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    program = "\n".join(examples(page))
    monkeypatch.chdir(tmp_path)
    if page.name == "README.md":  # Its example trains for longer than it compiles.
        request.getfixturevalue("optimised")
    if "use_all_cores" in program:  # It needs a fresh interpreter.
        request.getfixturevalue("quick_processes")
        ran = subprocess.run([sys.executable, "-c", program], capture_output=True)
        assert ran.returncode == 0, ran.stderr.decode()
    else:
        monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
        exec(compile(program, page.name, "exec"), vars(module))


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guides_commands_run(guide, hindsight):
    page = ROOT / "docs" / f"{guide}.md"
    for code in examples(page):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")
    printed = [hindsight(" ".join([*words, SMALLER.get(words[0], "")])) for words in commands(page)]
    assert len(printed) == 2 and "Wrote results" in printed[1]


def test_every_command_is_understood(monkeypatch):
    understood = []
    monkeypatch.setattr(cli, "_run", understood.append)
    for words in (words for page in PAGES for words in commands(page)):
        cli.main(words)
    assert len(understood) > 30


def test_the_api_page_has_every_name():
    listed = re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"))
    assert set(hj.__all__) <= set(listed)


def test_links_lead_to_files_and_headings():
    links = [
        (page.parent / (file or page.name), heading)
        for page in PAGES
        for file, heading in re.findall(
            r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        )
    ]
    assert links
    for file, heading in links:
        assert file.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert heading in anchors, (file, heading)
