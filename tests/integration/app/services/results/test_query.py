import csv
import json
import re
import subprocess
import sys

import duckdb
import pytest
from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.app.services.results.query import preview_query, save_query_result
from spooflens.core.utils.csv_writer import format_csv_row
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.datasets.imports import save_batch
from spooflens.data_catalog.datasets.records import create_dataset
from spooflens.data_catalog.query import execution
from spooflens.data_catalog.query.examples import EXAMPLES
from spooflens.data_catalog.runs.records import RunRecorder
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.paths import REPOSITORY_ROOT

MANUAL = (REPOSITORY_ROOT / "docs" / "catalogue.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A stream of two faces, of which adaptation corrected one."""
    workspace = Workspace(tmp_path_factory.mktemp("it's a workspace"))
    dataset = create_dataset(workspace, "door", "", "plain", 2.7, 1)
    save_batch(workspace, [], [{"dataset_id": dataset.id, "path": "a", "domain": "door", "status": "ok"}], [])
    face = {"status": "ok", "threshold": 0.5, "p_live": 0.9, "dataset": "door", "domain": "door"}
    banks = {name: [0] for name in ("live_bank", "spoof_bank", "bank_x", "bank_y")}
    with RunRecorder(workspace, "adapt", {"method": "3a", "order": "shuffled"}) as run:
        run.metrics = {"hter": 0.5, "apcer": 1.0}
        run.add(
            predictions=[face | {"position": i, "label": c, "path": c} for i, c in enumerate(("live", "spoof"))],
            stream_faces=[{"position": 0, "step": 1, "p_live_unadapted": 0.1}],
            stream_steps=[{"step": 1, "seconds": 1, "updated": True} | banks],
        )
    return workspace


@pytest.fixture
def run_query(workspace):
    def run(*arguments):
        result = CliRunner().invoke(cli, ["query", *arguments], env={"SPOOFLENS_HOME": str(workspace.root)})
        assert result.exit_code == 0, result.exception
        return result

    return run


def test_json_lines_keep_numbers_and_repeated_names(run_query):
    line = run_query("SELECT 1.5 AS a, 'nan'::DOUBLE AS a, [0.5] AS b, 'ü' AS c;", "--format", "jsonl").stdout
    assert json.loads(line) == {"a": 1.5, "a_1": None, "b": [0.5], "c": "ü"}


def test_csv_serializes_every_type(run_query):
    sql = "SELECT -1.5 AS a, true AS a, ['-x'] AS b, NULL AS c, '-x'::ENUM('-x') AS d, DATE '2020-01-02' AS \"e.f\""
    assert run_query(sql, "--format", "csv").stdout == 'a,a_1,b,c,d,e.f\n-1.5,true,"[""-x""]",,\'-x,2020-01-02\n'
    assert "runs" in run_query("SHOW TABLES", "--format", "csv").stdout.split()


def test_csv_escaping_matches_csv_writer(workspace, tmp_path):
    cells = ["a\r=2+5.jpg", "a;=2+5", "\n=1", "'=1"]
    columns = ", ".join(f"$${cell}$$ AS c{index}" for index, cell in enumerate(cells))
    save_query_result(workspace, f"SELECT {columns}, 0.1::FLOAT AS f", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().decode() == "c0,c1,c2,c3,f\n" + format_csv_row([*cells, 0.1])


def test_csv_is_complete_and_table_reports_truncation(run_query):
    assert len(run_query("FROM range(5000)", "--format", "csv").stdout.splitlines()) == 5001
    assert "first 1000 rows" in run_query("FROM range(1000000000000)").stderr


def test_result_is_saved_as_csv_or_parquet(workspace, tmp_path):
    sql = "SELECT '=1+1' AS text, -2 AS number, 'a,\"b' AS \"@name\""
    for name in ("a.csv", "a.parquet"):
        save_query_result(workspace, sql, tmp_path / name)
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["text", "number", "'@name"], ["'=1+1", "-2", 'a,"b']]
    assert duckdb.read_parquet(str(tmp_path / "a.parquet")).fetchall() == [("=1+1", -2, 'a,"b')]
    with pytest.raises(UsageError, match="parquet"):
        save_query_result(workspace, sql, tmp_path / "a.xlsx")


def test_example_and_documented_queries_return_rows(workspace):
    queries = [*EXAMPLES.values(), *re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)]
    assert len(queries) > len(EXAMPLES)
    for sql in queries:
        assert workspace.fetch_rows(sql), sql
    assert preview_query(workspace, EXAMPLES["What adaptation changed"], 9).rows == [(1, 1, 0, None)]
    assert preview_query(workspace, "PIVOT predictions ON label USING count(*) GROUP BY run", 9).rows == [(1, 1, 1)]


def test_every_view_is_documented(workspace):
    assert [view for view in execution.read_schema(workspace) if f"`{view}`" not in MANUAL] == []


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("DELETE FROM store.runs", "read-only"),
        ("SELECT 1; DROP VIEW runs", "read-only"),
        ("SELECT nextval('store.run_ids')", "read-only"),
        ("FROM read_text('{directory}/secret.txt')", "only the catalogue"),
        ("EXPLAIN ANALYZE COPY runs TO '{directory}/out.csv'", "only the catalogue"),
        ("LOAD '{directory}/secret.txt'", "read-only"),
        ("FROM sqlite_scan('{directory}/secret.txt', 't')", "extension"),
        ("EXPLAIN ANALYZE SET enable_external_access = true", "locked"),
        ("SELECT repeat('x', 3000000000)", "memory"),
        ("SELECT repeat('x', 20000000)", "larger than"),
        ("SELECT nonsense FROM runs", "nonsense"),
        ("-- nothing", "type a query"),
    ],
)
def test_invalid_query_is_rejected_without_side_effects(workspace, tmp_path, sql, reason):
    (tmp_path / "secret.txt").write_text("secret")
    before = workspace.catalog_path.read_bytes()
    with pytest.raises(SpooflensError, match=reason) as error_info:
        preview_query(workspace, sql.format(directory=tmp_path), 10)
    assert "\n" not in str(error_info.value)
    assert workspace.catalog_path.read_bytes() == before
    assert [file.name for file in tmp_path.iterdir()] == ["secret.txt"]
    assert not any((workspace.root / "scratch").iterdir())


def test_infinite_query_times_out_without_locking_catalog(workspace, monkeypatch):
    run_child = execution._run_child

    def run_child_with_lock(*arguments):
        with workspace.lock("catalog").acquire(timeout=0):
            run_child(*arguments)

    monkeypatch.setattr(execution, "_run_child", run_child_with_lock)
    with pytest.raises(SpooflensError, match="stopped after 1 seconds"):
        preview_query(
            workspace, "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n FROM t) SELECT count(*) FROM t", 1, 1
        )


def test_query_command_marks_interrupted_runs_without_importing_torch(tmp_path, monkeypatch):
    RunRecorder(Workspace(tmp_path), "train", {})._lock.release()
    monkeypatch.setenv("SPOOFLENS_HOME", str(tmp_path))
    command = [sys.executable, "-X", "importtime", "-m", "spooflens", "query", "SELECT status FROM runs"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["status", "interrupted"]
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {"torch", "gradio"}
