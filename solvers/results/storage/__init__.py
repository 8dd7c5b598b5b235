"""Solutions as files, and as pickles."""

from solvers.results.storage import pickles

pickles.register()
