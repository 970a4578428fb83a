"""The runner of migrations, on the archive of format 1."""

import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pytest

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage import migrations
from spooflens.data_catalog.storage.models import find_model, list_model_names
from spooflens.data_catalog.storage.workspace import Workspace


@pytest.fixture
def root(tmp_path):
    with tarfile.open(Path(__file__).with_name("workspace-1-model-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "workspace"


def execute_sql(root, sql):
    with duckdb.connect(root / "catalog.duckdb", config=dict(migrations.STORAGE_CONFIG)) as database:
        database.execute(sql)


def list_columns(workspace):
    sql = "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE database_name = current_database()"
    return workspace.fetch_rows(f"{sql} ORDER BY ALL")


def test_killed_migration_is_atomic_and_retried(root, tmp_path):
    script = """import os, sys
from spooflens.data_catalog.storage import migrations, workspace
class Fatal:
    def read_text(self, encoding):
        os._exit(9)
migrations.MIGRATIONS.insert(2, Fatal())
workspace.Workspace(sys.argv[1])"""
    before = (root / "catalog.duckdb").read_bytes()
    assert subprocess.run([sys.executable, "-c", script, root]).returncode == 9
    assert (root / "catalog.duckdb").read_bytes() == before
    workspace = Workspace(root)
    assert workspace.fetch_value("SELECT version FROM store.format") == migrations.FORMAT
    assert workspace.fetch_value("SELECT count(*) FROM samples") == 4
    assert list_columns(workspace) == list_columns(Workspace(tmp_path / "new"))
    assert list(root.rglob("*.duckdb*")) == [workspace.catalog_path]


def test_user_model_with_a_pretrained_name_is_renamed(root):
    execute_sql(root, "UPDATE store.models SET name = 'swift' WHERE name = (SELECT min(name) FROM store.models)")
    workspace = Workspace(root)
    (name,) = [name for name in list_model_names(workspace) if name.startswith("swift-")]
    assert find_model(workspace, name).file.is_relative_to(workspace.root)
    assert list_model_names(workspace).count("swift") == 1


def test_failed_migration_leaves_catalog_unchanged(root, tmp_path, monkeypatch):
    (step := tmp_path / "9-faulty.sql").write_text("DELETE FROM store.samples; SELECT error('out of luck')")
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, step])
    before = (root / "catalog.duckdb").read_bytes()
    with pytest.raises(SpooflensError, match=r"cannot upgrade the catalogue: .*out of luck"):
        Workspace(root)
    assert (root / "catalog.duckdb").read_bytes() == before


def test_migrations_are_ordered_and_ignore_stray_files(tmp_path):
    steps = [tmp_path / f"{number}-step.sql" for number in range(1, 12)]
    for file in (*steps, tmp_path / ".DS_Store", tmp_path / "._1-step.sql", tmp_path / "2-step.sql~"):
        file.touch()
    assert migrations.find_migrations(tmp_path) == steps
    steps[3].unlink()
    with pytest.raises(SpooflensError, match="not numbered"):
        migrations.find_migrations(tmp_path)


def test_a_moved_workspace_of_format_1_finds_its_originals(root):
    (held := next(root.glob("datasets/*")) / "originals").mkdir()
    execute_sql(root, "UPDATE store.samples SET path = '/old/datasets/' || dataset_id || '/originals/' || id || '.jpg'")
    assert Workspace(root).fetch_value("SELECT min(path) FROM samples") == str(held / "1.jpg")


def test_format_1_selection_gets_copied_from(root):
    execute_sql(
        root,
        """INSERT INTO store.samples SELECT * REPLACE (9 AS id, 'lasso' AS dataset_id) FROM store.samples LIMIT 1;
        INSERT INTO store.datasets
        SELECT * REPLACE ('lasso' AS id, 'some' AS name, 'a selection from portraits' AS source) FROM store.datasets""",
    )
    origins = Workspace(root).fetch_rows("SELECT id, copied_from FROM samples WHERE copied_from IS NOT NULL")
    assert origins == [{"id": 9, "copied_from": next(root.glob("datasets/*")).name}]


def test_migration_erases_names_left_by_format_1_deletion(root):
    execute_sql(
        root,
        """UPDATE store.runs SET error = 'cannot read zq7ximena.jpg'; DELETE FROM store.datasets;
        UPDATE store.predictions SET path = NULL, domain = 'zq7ximena'""",
    )
    assert b"zq7ximena" in (root / "catalog.duckdb").read_bytes()
    workspace = Workspace(root)
    assert b"zq7ximena" not in workspace.catalog_path.read_bytes()
    assert workspace.fetch_value("SELECT count(DISTINCT domain) FROM predictions") == 1
