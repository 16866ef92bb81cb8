"""texstore: a Dask-distributed texture feature store."""

import lazy_loader

# Names load on first use, so `import texstore` and `texstore --help` do not wait for Dask or Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
