"""What the manual shows is what happens."""

import re
import shlex

import pytest

from kubenear.cli.main import main
from kubenear.manifests.readers.matrix import read_matrix_file
from tests.conftest import ROOT
from tests.support.offline import read

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)


def blocks(language):
    found = re.findall(rf"^```{language}\n(.*?)^```$", TEXT, re.MULTILINE | re.DOTALL)
    assert found, language
    return found


@pytest.mark.parametrize("block", blocks("console"), ids=lambda block: block.partition("\n")[0][11:])
def test_a_command_prints_what_is_shown(kubenear, block):
    command, _, shown = block.partition("\n")
    result = kubenear(*shlex.split(command.removeprefix("$ kubenear ")))
    assert (result.stdout, result.stderr) == (shown, "")


@pytest.mark.parametrize("block", blocks("python"), ids=["python"])
def test_the_python_example_runs(block, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(block, names)
    assert all(f"`{name}" in TEXT for name in names["kubenear"].__all__)


def test_the_matrix_and_the_error_shown_are_real():
    assert read_matrix_file(blocks("json")[0].encode(), "m.json")[0].version == "v7"
    containers = "  containers:\n  - name: web\n    resources:\n      requests: {memory: 1.5GB}\n"
    (error,) = read(f"apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n{containers}")[1]
    assert f"error: {str(error).replace('in.yaml', 'app.yaml')}\n" in blocks("text")


def test_the_three_example_matrices_are_one():
    first, *others = (read_matrix_file(path.read_bytes(), path.name) for path in (ROOT / "examples/matrix").iterdir())
    assert others == [first, first]


def test_every_option_is_in_the_manual():
    def options(command):
        yield from (name for each in command.params for name in each.opts if name[0] == "-")
        for each in getattr(command, "commands", {}).values():
            yield from options(each)

    assert {name for each in main.commands.values() for name in options(each) if f"`{name}" not in TEXT} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())):
        path = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", path.read_text(errors="replace"), re.MULTILINE)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings], f"{target}#{anchor}"
