"""Pixels in memory: NumPy, Dask, xarray and Pillow images, and lists of them."""
