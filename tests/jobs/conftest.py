"""`test_NAME.py` makes a user's files, follows `docs/jobs/NAME.md` on them, and checks what comes of it."""

import pytest

from tests.manual import ROOT, command_lines, examples


class Reader:
    """Types a page's examples as they are printed. `names` holds the variables of its Python."""

    def __init__(self, page, cli):
        self.page, self.cli = page, cli
        self.unread = page.read_text()
        self.names = {"__name__": "__main__"}

    def follow(self, until=None):
        """Runs the examples up to the heading `until`, or to the end. Gives each command's result."""
        end = self.unread.index(f"# {until}\n") if until else len(self.unread)
        text, self.unread = self.unread[:end], self.unread[end:]
        results = []
        for language, code in examples(text):
            if language == "python":
                exec(compile(code, self.page.name, "exec"), self.names)
            else:
                results += [self._type(*words) for words in command_lines(code)]
        return results

    def _type(self, program, *arguments):
        assert program == "texstore", f"{self.page.name} has a command that is not run: {program}"
        result = self.cli(*arguments)
        assert result.status == 0, (arguments, result.err)
        return result


@pytest.fixture
def reader(request, cli, tmp_path, monkeypatch):
    """The `Reader` of this module's page, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return Reader(ROOT / "docs" / "jobs" / f"{request.path.stem.removeprefix('test_')}.md", cli)
