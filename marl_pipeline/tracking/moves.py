"""MLflow stores absolute paths. This points a local store's paths at the folder in which it now lies."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from marl_pipeline.core.console import say
from marl_pipeline.core.files import digest_of, replacing, slug

_LOCATION_COLUMNS = ("artifact_location", "artifact_uri", "storage_location", "source")


def follow_move(database: Path, artifacts: Path) -> None:
    """Runs, notes and aliases stay. The store as it was is kept beside it."""
    with closing(sqlite3.connect(database, timeout=20)) as store:
        experiments = store.execute("select name, artifact_location from experiments").fetchall()
        ours = {place.rpartition("/")[0] for name, place in experiments if place.endswith(f"/mlruns/{slug(name)}")}
        for old in sorted(place for place in ours - {artifacts.as_uri()} if place.startswith("file:")):
            backup = database.with_name(f"{database.name}.before-move-{digest_of([old, database.stat().st_mtime])[:8]}")
            with replacing(backup) as draft:
                shutil.copyfile(database, draft)
            with store:
                _replace_prefix(store, f"{old}/", f"{artifacts.as_uri()}/")
                _replace_prefix(store, f"{url2pathname(urlparse(old).path)}/", f"{artifacts}/")
            say(f"{database.name} now points into {artifacts}, as the study has moved. The old one is {backup.name}.")


def _replace_prefix(store: sqlite3.Connection, old: str, new: str) -> None:
    columns = "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c where t.type = 'table'"
    for table, column in store.execute(columns).fetchall():
        if column in _LOCATION_COLUMNS:
            change = f'update "{table}" set {column} = :new || substr({column}, length(:old) + 1)'
            store.execute(f"{change} where instr({column}, :old) = 1", {"old": old, "new": new})
