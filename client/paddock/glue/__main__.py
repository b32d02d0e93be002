"""`python -m paddock.glue`, the earlier name of `python -m paddock._cli`."""

import runpy

runpy.run_module("paddock._cli", run_name="__main__")
