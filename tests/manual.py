"""Reads the examples of the manual's pages."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def examples(text):
    """The `sh` and `python` blocks in order, each as its language and its code."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def command_lines(code):
    """The words of each command in an `sh` block."""
    lines = [shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines()]
    return [words for words in lines if words]
