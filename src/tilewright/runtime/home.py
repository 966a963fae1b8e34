"""Where Tilewright keeps the user's files."""

import os
from pathlib import Path

from platformdirs import user_cache_dir, user_data_dir


def home() -> Path:
    return Path(os.environ.get("TILEWRIGHT_HOME") or user_data_dir("tilewright", appauthor=False))


def cache_folder() -> Path:
    """The folder of the cache. Everything in it can be made again, and may be deleted at any time."""
    chosen = os.environ.get("TILEWRIGHT_HOME")
    return Path(chosen, "cache") if chosen else Path(user_cache_dir("tilewright", appauthor=False), "compiled")
