"""With this folder on PYTHONPATH, calls sandlot.install() when a program first imports vercel.

Every Python program runs this file, so it imports nothing that start-up has not already loaded.
"""

import os
import sys


class _InstallBeforeVercel:
    """An import finder that finds nothing. If installing fails, so does the import."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "vercel":
            import sandlot

            sandlot.install()


def _run_hidden_sitecustomize() -> None:
    """Python runs only the first sitecustomize on its path, so this one runs the next."""
    here = os.path.dirname(os.path.abspath(__file__))
    ours = [(at, entry) for at, entry in enumerate(sys.path) if os.path.abspath(entry) == here]
    if not ours:
        return
    for at, _ in reversed(ours):
        del sys.path[at]
    this = sys.modules.pop(__name__)
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        for at, entry in ours:
            sys.path.insert(at, entry)


sys.meta_path.insert(0, _InstallBeforeVercel())
_run_hidden_sitecustomize()
