"""The galleries, forms and other parts that views are put together from."""
