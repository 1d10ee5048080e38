"""`python -m jax_ordinal` is the `jax-ordinal` command."""

import sys

from jax_ordinal.cli import main

if __name__ == "__main__":
    sys.exit(main())
