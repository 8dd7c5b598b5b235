"""Solutions as files, and as pickles."""

from solvers.storage import pickles

pickles.register()
