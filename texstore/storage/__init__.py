"""The store's layout, its one write primitive and its strict reads. No other layer knows a store's paths."""
