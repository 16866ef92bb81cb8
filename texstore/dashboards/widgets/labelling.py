"""The forms that change a data set: for a gallery's selected tiles, and for undoing a version."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, cast

import panel as pn
import param
from panel.reactive import ReactiveHTML

from texstore.dashboards.visit import Visit
from texstore.dashboards.widgets.gallery import Gallery
from texstore.dataset import Dataset
from texstore.ingest import UNDOABLE
from texstore.inputs.ordering import natural_key
from texstore.report.markup import moment
from texstore.storage.table import Table

_RECENT = 50  # versions
_SHEET = """
form { display: flex; flex-wrap: wrap; gap: 6px 8px; align-items: center; padding: 8px 0; background: #fff;
  color: #1c2733; font: 13px Helvetica, Arial, sans-serif; }
form > div { display: flex; flex: 1 1 290px; gap: 8px; align-items: center; min-width: 0; }
input:not([type]), select, button { box-sizing: border-box; height: 31px; padding: 0 10px; font: inherit;
  color: inherit; background: #fff; border: 1px solid #c9d3de; border-radius: 4px; }
input:not([type]), select { flex: 1; width: 0; min-width: 80px; }
button, label { white-space: nowrap; cursor: pointer; }
button.main { color: #fff; background: #2563a8; border-color: #2563a8; }
[hidden] { display: none; }
"""
_STICKY = ":host { position: sticky !important; bottom: 0; z-index: 4; }"
_AUTHOR = """<input id="author" name="author" placeholder="Your name" aria-label="Your name" required
    pattern=".*[^ ].*" maxlength="80" title="The new version is credited to this name"/>"""
_SIGN = """
// A notebook's frame may be denied storage.
try { author.value = localStorage.getItem("texstore-author") ?? "" } catch {}
form.addEventListener("submit", (event) => {
  event.preventDefault()
  try { localStorage.setItem("texstore-author", author.value) } catch {}
  const fields = {...Object.fromEntries(new FormData(form)), action: event.submitter.value}
  data.sent = [fields, (data.sent[1] ?? 0) + 1]
})
choices.replaceChildren(...data.options.map(([value, text]) => new Option(text, value)))
"""


class SignedForm(ReactiveHTML):
    """Sends all its fields at once, with the name of the person at the browser, which the browser keeps."""

    options = param.List(doc="The value and the text of each of its choices.")
    sent = param.List(doc="The fields, and a count that makes each sending a change.")

    _stylesheets: ClassVar = [_SHEET]

    def __init__(self, on_send: Callable[..., Any], **params: Any) -> None:
        super().__init__(sizing_mode="stretch_width", margin=0, **params)
        self.param.watch(lambda event: pn.state.execute(partial(on_send, **event.new[0])), "sent")


class LabelForm(SignedForm):
    has_parts = param.Boolean(default=False, doc="Whether an image may have several tiles.")
    suggested = param.List(default=[""], doc="The label to offer.")

    _template = f"""<form id="form">
        <div>
          <input id="word" name="label" placeholder="A label, old or new" aria-label="Label"
              dir="auto" autocomplete="off" pattern=".*[^ ].*"/>
          <datalist id="choices"></datalist>
          <button id="give" class="main" value="label">Label</button>
          <button id="drop" value="drop">Drop</button>
        </div>
        <div>
          {_AUTHOR}
          <label id="whole"><input type="checkbox" name="whole_images"/> Their whole images</label>
        </div>
        </form>"""
    _scripts: ClassVar = {
        "render": _SIGN
        + """
            word.setAttribute("list", choices.id)
            whole.hidden = !data.has_parts
            give.addEventListener("click", () => { word.required = true })
            drop.addEventListener("click", () => { word.required = false })
            self.suggested()""",
        "suggested": "word.value = data.suggested[0]",
    }


class UndoForm(SignedForm):
    _template = f"""<form id="form">
        <div><select id="choices" name="version" aria-label="Version"></select></div>
        <div>{_AUTHOR}<button value="undo">Undo</button></div>
        </form>"""
    _scripts: ClassVar = {"render": _SIGN}


def allow_labelling(visit: Visit, gallery: Gallery) -> LabelForm:
    """Let the gallery's tiles be selected, and then labelled or dropped, whichever version it shows."""
    selection, seen = gallery.selection, cast(Dataset, gallery.browser.dataset)

    async def send(action: str, label: str, author: str, whole_images: str = "") -> None:
        if not len(selection.tiles):
            return
        label, author = label.strip(), author.strip()
        chosen: dict[str, Any] = {
            "tiles": selection.tiles,
            "whole_images": bool(whole_images),
            "author": author,
        }
        if action == "drop":
            await visit.edits.make(partial(seen.drop, **chosen), author, "dropped")
        else:
            await visit.edits.make(partial(seen.relabel, label, **chosen), author, f"labelled “{label}”")

    rule = seen._version.facts.rule
    classes = sorted(Table(visit.dataset._version).totals.labels, key=natural_key)  # needs no index
    form = LabelForm(
        send,
        options=[[label, ""] for label in classes if label],
        has_parts=bool(rule.stride or rule.regions),
        stylesheets=[_STICKY],
    )
    selection.offer(lambda: form.param.update(visible=len(selection.tiles) > 0))
    gallery.panel.append(form)
    return form


def undo_form(visit: Visit) -> UndoForm | None:
    """For the recent versions that can be undone, if there are any."""
    name, entries = visit.dataset.name, visit.dataset.info()["versions"][1:][-_RECENT:]

    async def send(action: str, version: str, author: str) -> None:
        await visit.edits.undo(int(version), partial(visit.store.dataset, name, int(version)), author.strip())

    options = [
        [
            each["version"],
            f"Version {each['version']} · {each['action']} · {each['who']} · {moment(each['when'])}",
        ]
        for each in reversed(entries)
        if each["action"] in UNDOABLE
    ]
    return UndoForm(send, options=options) if options else None
