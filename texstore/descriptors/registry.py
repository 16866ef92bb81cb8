"""Find descriptors by name: texstore's own, those defined in this process, and installed plug-ins."""

import warnings
from importlib.metadata import EntryPoint, entry_points

from texstore.descriptors import circular, cooccurrence, derivatives, grid, letrist, mrelbp
from texstore.descriptors.base import Descriptor
from texstore.errors import TexstoreWarning, UsageError, suggest

DEFAULT_SPECS = ("mrelbp+letrist", "lzmhpp", "ce_tdpm", "lbp")
PLUG_IN_GROUP = "texstore.descriptors"

BUILT_IN: dict[str, Descriptor] = {
    each.name: each
    for each in (
        *(grid.Lbp(), grid.HElbp(), grid.VElbp(), grid.HvElbp(), grid.CeLbp(), circular.CircularLbp()),
        *(cooccurrence.CeTdp(), cooccurrence.CeTdpm(), cooccurrence.CeTdpmMatrix()),
        *(circular.Lbpv(), grid.TextureSpectrum(), cooccurrence.Cdtm()),
        *(grid.Lzp(), grid.Lzmhpp(), derivatives.Ldzp(), grid.Ltp(), derivatives.Ldp(), derivatives.Ltrp()),
        *(cooccurrence.Glcm(), circular.Clbp(), mrelbp.Mrelbp(), letrist.Letrist()),
    )
}
_defined: dict[str, Descriptor] = {}


def register(descriptor: Descriptor) -> None:
    """A later definition replaces an earlier one, as when a notebook's cell is run again."""
    if descriptor.name.lower() in BUILT_IN:
        raise UsageError(f"{descriptor.name} is one of texstore's own descriptors. Give yours another name.")
    _defined[descriptor.name] = descriptor


def find(name: str) -> Descriptor:
    if known := _defined.get(name) or BUILT_IN.get(name.lower()):
        return known
    plug_ins = entry_points(group=PLUG_IN_GROUP)
    if name in plug_ins.names:
        return _load(plug_ins[name])
    raise UsageError(
        f"There is no descriptor {name!r}. {suggest(name, [*BUILT_IN, *_defined, *plug_ins.names])}"
    )


def catalogue() -> list[Descriptor]:
    """Every known descriptor, at its defaults. A plug-in that fails to load is left out with a warning."""
    for plug_in in entry_points(group=PLUG_IN_GROUP):
        try:
            find(plug_in.name)
        except UsageError as error:
            warnings.warn(str(error), TexstoreWarning, stacklevel=2)
    return [*BUILT_IN.values(), *_defined.values()]


def _load(plug_in: EntryPoint) -> Descriptor:
    where = f"The plug-in {plug_in.name} = {plug_in.value}"
    try:
        loaded = plug_in.load()
    except Exception as error:
        raise UsageError(f"{where} failed to load ({error!r}). Mend or uninstall its package.") from error
    if not isinstance(loaded, Descriptor) or loaded.name != plug_in.name:
        raise UsageError(f"{where} must be a function named {plug_in.name} under @texstore.descriptor.")
    register(loaded)
    return loaded
