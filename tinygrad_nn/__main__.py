"""`python -m tinygrad_nn` is the `tinygrad-nn` command."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
