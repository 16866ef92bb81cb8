"""Opening a file with GDAL, which is shown nothing but our own `File` objects.

So it reads the bytes that were hashed, with our S3 settings, and sees only the side files that we name.
"""

import ctypes
import io
import json
import logging
import os
import posixpath
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any
from xml.etree import ElementTree

from texstore.errors import InputError
from texstore.inputs import limits
from texstore.inputs.files import File, printable
from texstore.inputs.files.folders import open_file
from texstore.inputs.recent import Recent

Dataset = Any  # rasterio's DatasetReader
Shown = Mapping[str, File | str | bytes]
"""By the name that GDAL sees: an open file, a location, or bytes. The first is the one to open."""

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SIDE_ENDING = r"\.aux\.xml|(\.msk)?(\.ovr)+|\.msk"

_SETTINGS = {
    "GDAL_NUM_THREADS": "1",  # rasterio's callbacks work only in the thread that opened the file
    "VRT_NUM_THREADS": "1",
    "VRT_SHARED_SOURCE": "NO",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "GDAL_DISABLE_READDIR_ON_OPEN": "NO",
    "GDAL_PAM_ENABLED": "YES",
    "GDAL_NETCDF_BOTTOMUP": "NO",  # or rows are turned over on a guess
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",  # or what is missing is filled with grey
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
}
_MULTIDIMENSIONAL = 0x10  # GDAL_OF_MULTIDIM_RASTER
_OUR_PATHS = re.compile(r"/vsi\w+/(?:[\w-]+/)*")
_NETCDF_BYTES = Recent[bytes](1)  # a file of many images is not fetched again for each

# rasterio adds to GDAL's table of file systems with each file, and GDAL searches that table with no lock.
_opening = threading.RLock()

logging.getLogger("rasterio").addHandler(logging.NullHandler())


def _renew_lock() -> None:
    global _opening
    _opening = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def shown_with(source: File | str, others: tuple[str, ...], folder: str = "0") -> dict[str, File | str]:
    """A file and those of the others that share its stem, under plain names: GDAL finds meaning in some."""
    location = source if isinstance(source, str) else source.location
    stem, suffix = posixpath.splitext(location)
    plain = suffix if re.fullmatch(r"\.\w+", suffix, re.ASCII) else ""
    shown: dict[str, File | str] = {f"{folder}/image{plain}": source}
    for other in others:
        for start, name in ((location, f"image{plain}"), (stem, "image")):
            ending = other.removeprefix(start)
            if other != location and re.fullmatch(rf"{SIDE_ENDING}|\.hdr|\.ige", ending, re.I):
                shown.setdefault(f"{folder}/{name}{ending.lower()}", other)
                break
    return shown


@contextmanager
def opened(shown: Shown, driver: str, inner: str = "") -> Iterator[Dataset]:
    """`inner` picks a page or a variable: it is GDAL's name for that, with `{}` for the file's."""
    import rasterio
    from rasterio.abc import FileContainer
    from rasterio.errors import NotGeoreferencedWarning

    FileContainer.register(_Folder)
    with ExitStack() as stack:
        folder = _Folder(shown, stack)
        # A mosaic opens its parts while it is read.
        with _opening if driver == "VRT" else nullcontext(), rasterio.Env(**_SETTINGS), folder.reporting():
            datasets = ExitStack()
            try:
                with _opening, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                    name = next(iter(shown))
                    if driver == "netCDF":  # its library cannot use callbacks
                        _silence_hdf5()
                        path = _in_memory(shown[name], datasets)
                        dataset = datasets.enter_context(
                            rasterio.open(inner.format(path) or path, driver=driver)
                        )
                    else:
                        dataset = datasets.enter_context(rasterio.open(name, driver=driver, opener=folder))
                        if inner:
                            dataset = datasets.enter_context(rasterio.open(inner.format(dataset.name)))
                # GDAL would open whatever this names, be it a URL, as soon as it looked for a mask.
                if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
                    raise InputError("it points to overviews elsewhere. Remove its OVERVIEW_FILE item.")
                yield dataset
            finally:
                with _opening:
                    datasets.close()


def _silence_hdf5() -> None:
    """HDF5 prints even the errors that NetCDF expects, which turns that off only in its first thread."""
    from rasterio import _base

    with suppress(OSError, AttributeError):  # not every system finds a symbol through a library that uses it
        ctypes.CDLL(_base.__file__).H5Eset_auto2(ctypes.c_int64(0), None, None)


def netcdf_structure(file: File) -> dict[str, Any]:
    """Its groups, arrays and dimensions, as `gdalmdiminfo` prints them. rasterio has no call for that."""
    import rasterio
    from rasterio import _base

    library, pointer = ctypes.CDLL(_base.__file__), ctypes.c_void_p
    if not hasattr(library, "GDALMultiDimInfo"):
        raise InputError("the names of NetCDF's axes cannot be read on this system. Save it as Zarr.")
    library.GDALOpenEx.restype = library.GDALMultiDimInfo.restype = pointer
    with _opening, rasterio.Env(**_SETTINGS), ExitStack() as stack:
        _silence_hdf5()
        path, drivers = _in_memory(file, stack).encode(), (ctypes.c_char_p * 2)(b"netCDF", None)
        if dataset := pointer(library.GDALOpenEx(path, _MULTIDIMENSIONAL, drivers, None, None)):
            stack.callback(library.GDALClose, dataset)
            if text := pointer(library.GDALMultiDimInfo(dataset, None)):
                stack.callback(library.VSIFree, text)
                return dict(json.loads(ctypes.string_at(text).decode(errors="replace"), strict=False))
    raise InputError("GDAL cannot list its variables. Copy it again, or save it as Zarr.")


def _in_memory(file: Any, stack: ExitStack) -> str:
    from rasterio import MemoryFile

    limits.check_netcdf(file.size)
    held = _NETCDF_BYTES.get((file.location, file.stamp()), file.whole, is_settled=bool(file.stamp()))
    return str(stack.enter_context(MemoryFile(held, ext=".nc")).name)


class _Folder:
    """rasterio's `FileContainer`. GDAL drops what a callback raises, so errors are kept until it is done."""

    def __init__(self, shown: Shown, stack: ExitStack) -> None:
        self._shown, self._stack = shown, stack
        self._contents: dict[str, File | bytes] = {}
        self._error: BaseException | None = None

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """An outage comes out as itself, even where GDAL went on as if a mask or a tile were absent."""
        try:
            yield
        except Exception as error:
            if self._error is None and type(error).__module__.startswith("rasterio"):
                raise InputError(_refusal(error)) from None
            if self._error is None:
                raise
        if self._error is not None:
            raise self._error

    def guarded(self, call: Callable[[], Any], otherwise: Any) -> Any:
        try:
            return otherwise if self._error else call()
        except BaseException as error:
            self._error = error
            return otherwise

    def _content(self, path: str) -> File | bytes:
        if path not in self._shown:
            raise FileNotFoundError(path)
        if path not in self._contents:
            self._contents[path] = self.guarded(lambda: self._load(path), b"")
        return self._contents[path]

    def _load(self, path: str) -> File | bytes:
        source = self._shown[path]
        if not isinstance(source, str):
            return source
        try:
            file = self._stack.enter_context(open_file(source))
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"it needs {printable(source)}: {error.strerror}.") from None
        if path.endswith(".aux.xml"):
            return _without_overviews(file)
        kind = {"msk": "mask", "ovr": "overview"}.get(path.rpartition(".")[2])
        if kind and not file.head.startswith(TIFF_SIGNATURES):
            raise InputError(f"its {kind} {printable(source)} is not a TIFF. Replace it, or remove it.")
        return file

    def open(self, path: str, mode: str = "r", **options: Any) -> io.IOBase:
        if not mode.startswith("r") or "+" in mode:
            raise FileNotFoundError(path)
        content = self._content(path)
        return io.BytesIO(content) if isinstance(content, bytes) else _Stream(content, self)

    def size(self, path: str) -> int:
        content = b"" if self.isdir(path) else self._content(path)
        return len(content) if isinstance(content, bytes) else content.size

    def isfile(self, path: str) -> bool:
        return path in self._shown

    def isdir(self, path: str) -> bool:
        return path not in self._shown and bool(self.ls(path))

    def ls(self, path: str) -> list[str]:
        prefix = f"{path.rstrip('/')}/"
        return [name.removeprefix(prefix) for name in self._shown if name.startswith(prefix)]

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _Stream(io.RawIOBase):
    def __init__(self, file: File, folder: _Folder) -> None:
        self._stream, self._folder = file.stream(), folder
        if isinstance(self._stream, io.BytesIO):  # it cannot fail, and some drivers read a byte at a time
            self.read = self._stream.read  # type: ignore[assignment,method-assign]

    def read(self, size: int = -1) -> bytes:
        return bytes(self._folder.guarded(lambda: self._stream.read(size), b""))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._folder.guarded(lambda: self._stream.seek(offset, whence), 0))

    def tell(self) -> int:
        return self._stream.tell()


def _without_overviews(file: File) -> bytes:
    """GDAL passes over an `.aux.xml` that it cannot parse, and nodata would then count as texture."""
    try:
        root = ElementTree.fromstring(file.whole().decode(errors="replace"))
    except ElementTree.ParseError as error:
        name = printable(file.location)
        raise InputError(f"its side file {name} is not XML ({error}). Replace it, or remove it.") from None
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.get("domain", "").upper() != "OVERVIEWS"]
    return bytes(ElementTree.tostring(root, "utf-8"))


def _refusal(error: BaseException) -> str:
    while error.__cause__:  # the first of GDAL's messages has the cause
        error = error.__cause__
    detail = _OUR_PATHS.sub("", str(error)).strip().partition("\n")[0].rstrip(".")
    if ".nc' not recognized" in detail:
        return "it is NetCDF or HDF5, and GDAL finds no raster in it. Save its images as TIFF or Zarr."
    return f"GDAL cannot decode it ({detail}). Copy it again, or convert it to GeoTIFF."
