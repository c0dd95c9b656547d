import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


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


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
