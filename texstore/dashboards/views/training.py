"""The job that turns a row of a result into a model to download."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from texstore.dashboards.visit import Outcome
from texstore.dataset import Dataset
from texstore.report.markup import render

_LONGEST_NAME = 100


def trained(dataset: Dataset, result: str, descriptor: str, model: str) -> Outcome:
    made = dataset.train_from(dataset.result(result, tiles=False), descriptor=descriptor, model=model)
    about = made.info()
    words = re.findall(r"[\w+]+", f"{dataset.name} v{about['version']} {descriptor} {model}")
    name = "-".join(words)[:_LONGEST_NAME] + ".model"
    with TemporaryDirectory() as folder:
        made.save(path := Path(folder, "trained.model"))
        content = path.read_bytes()
    return Outcome(render("trained", about=about, name=name, lacking=made._lacking), (name, content))
