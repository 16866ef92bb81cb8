"""The manual's examples run, and its links lead somewhere."""

import re

import pytest
from PIL import Image

from tests.manual import ROOT, command_lines, examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
JOBS = sorted(ROOT.glob("docs/jobs/*.md"))


def blocks(page, language):
    return [code for written_in, code in examples(page.read_text()) if written_in == language]


def commands(page):
    """The page's texstore commands, apart from those that need a cluster, a server or the papers' images."""
    lines = [
        words[1:] for code in blocks(page, "sh") for words in command_lines(code) if words[0] == "texstore"
    ]
    return [line for line in lines if not {"--scheduler", "dashboard", "reproduce"} & set(line)]


def each_page(pages):
    needs = {"networks.md": pytest.mark.deep}
    cases = [pytest.param(page, id=page.name, marks=needs.get(page.name, ())) for page in pages]
    return pytest.mark.parametrize("page", cases)


@each_page(page for page in PAGES if blocks(page, "python"))
def test_python_examples_run(page, textures, monkeypatch):
    monkeypatch.chdir(textures.parent)
    script = textures.parent / "example.py"
    script.write_text("\n".join(blocks(page, "python")))
    exec(compile(script.read_text(), script, "exec"), {"__name__": "__main__"})


@each_page(page for page in PAGES if commands(page))
def test_commands_run(page, textures, monkeypatch, cli):
    monkeypatch.chdir(textures.parent)
    Image.open(textures / "brick" / "00.png").save("scene.tif")
    for command in commands(page):
        result = cli(*command)
        assert result.status == 0, (command, result.err)


def test_each_job_has_a_test_that_follows_it():
    tested = [test.stem.removeprefix("test_") for test in sorted(ROOT.glob("tests/jobs/test_*.py"))]
    assert tested == [page.stem for page in JOBS]


def anchors(page):
    """The page's headings, as GitHub spells them in links."""
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES + JOBS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", page.read_text())
    assert [link for link in links if not leads_somewhere(link, page)] == []
