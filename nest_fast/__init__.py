"""The Nest wave log and the machine that runs on it, with a compiled core.

Each name is imported when it is first used. `nest_fast.reference` has the same names in pure Python.
"""

from .namespaces import furnish

furnish(globals(), "compiled")
