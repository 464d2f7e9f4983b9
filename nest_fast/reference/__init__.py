"""The readable twin of the compiled core, behind the same public names. It needs no extension."""

from ..namespaces import furnish

furnish(globals(), "reference")
