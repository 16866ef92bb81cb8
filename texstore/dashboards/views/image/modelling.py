"""A model's answers for a data set, which a job makes and the server then keeps in memory for every page."""

from dataclasses import replace
from typing import NamedTuple

from texstore.dashboards.visit import Outcome, Visit
from texstore.dataset import Dataset
from texstore.errors import InputError, counted
from texstore.models import Model, load_model
from texstore.models.saving.archive import checksum_of
from texstore.report.colourings import Answers
from texstore.report.markup import moment, note
from texstore.report.recent import Recent
from texstore.views.recipes import StoredRecipe

_ANSWERS = Recent(256 << 20)


class Trained(NamedTuple):
    """A model still to be trained, on all of a data set or on one class."""

    dataset: Dataset
    spec: str
    label: str | None

    @property
    def name(self) -> tuple[object, ...]:
        return self.dataset.identity, self.spec, self.label

    def key(self) -> tuple[object, ...]:
        """A spec stands for other features once its code has changed, or they have been added anew."""
        (parts,) = self.dataset._recipes([self.spec]).values()
        additions = (each.key for part in parts if isinstance(part, StoredRecipe) for each in part.lineages)
        return *self.name, *(part.key for part in parts), *additions

    def make(self) -> Model:
        chosen = self.dataset if self.label is None else self.dataset.where(label=[self.label])
        return chosen.train(self.spec)

    def __str__(self) -> str:
        return f"a model of {self.spec} on {self.dataset.name}" + f" ({self.label})" * (
            self.label is not None
        )


class Saved(NamedTuple):
    path: str

    @property
    def name(self) -> tuple[object, ...]:
        return (self.path,)

    def key(self) -> tuple[object, ...]:
        return (checksum_of(self.path),)

    def make(self) -> Model:
        return load_model(self.path)

    def __str__(self) -> str:
        return f"the model {self.path}"


def answers_of(visit: Visit, source: Trained | Saved) -> Answers | None:
    """For the version that is shown, if a job has made them with the model that the source is now.

    A key may take a file or a network to make, so none is made for a name that only an address has given.
    """
    key, answers = _ANSWERS.get(_slot(visit, source)) or (None, None)
    return answers if key and key == source.key() else None


def _slot(visit: Visit, source: Trained | Saved) -> tuple[object, ...]:
    return visit.store.location, visit.dataset.identity, source.name


def ask(visit: Visit, source: Trained | Saved) -> None:
    """Start the job that labels the version that is shown."""
    dataset, slot = visit.dataset, _slot(visit, source)
    address = replace(visit.address, version=dataset.version)

    def work(_: Dataset) -> Outcome:
        key, model = source.key(), source.make()
        if source.key() != key:
            raise InputError(f"Cannot use {source}: it changed while it was read. Try again.")
        answers = Answers.of(model.predict(dataset), _in_words(model, dataset))
        _ANSWERS.put(slot, (key, answers), answers.codes.nbytes + answers.novelty.nbytes)
        return Outcome(note(f"Labelled {counted(len(dataset), 'tile')}. {answers.note}"), address=address)

    visit.start(f"label the tiles by {source}", work, dataset.version)


def _in_words(model: Model, labelled: Dataset) -> str:
    about = model.info()
    where = f" where {about['trained_where']}" if "trained_where" in about else ""
    words = f"By {about['model']} on {model.spec}, trained on {about['trained_on']}{where}"
    caution = " Tiles that it learnt from are not held out." * (about["trained_on"] == labelled.name)
    return f"{words}, version {about['version']}, at {moment(about['when'])}.{caution}"
