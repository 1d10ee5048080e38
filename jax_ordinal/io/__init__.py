"""Distance files in and out, as labelled pandas tables. Nothing here imports JAX."""

from jax_ordinal._extras import needs_extra

with needs_extra("io"):
    from jax_ordinal.io._read import read
    from jax_ordinal.io._write import output_format, write, write_coordinates

__all__ = ["output_format", "read", "write", "write_coordinates"]
