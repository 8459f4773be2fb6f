"""geoopt, imported with its functions left as plain Python.

It compiles them with `torch.jit.script`, which torch 2.16 no longer has. Where that exists, its results
change in the last digit once it has optimised a function, so a resumed run would differ from an unbroken one.
"""

import torch

_compile = vars(torch.jit).get("script")
vars(torch.jit)["script"] = lambda function: function
try:
    import geoopt
finally:
    if _compile is None:
        del vars(torch.jit)["script"]
    else:
        vars(torch.jit)["script"] = _compile

__all__ = ["geoopt"]
