import os
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.app.services.scoring.bulk import BulkScoringJob
from spooflens.app.services.scoring.path_lists import Shard
from spooflens.app.services.scoring.result_file import check_output, open_result_file
from spooflens.core.utils.errors import SpooflensError, UsageError


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Oddly named files with two faces, one and none; a missing file; and a path that is listed twice in a row."""
    monkeypatch.chdir(tmp_path)
    gray_levels = {"-two.png": (200, 50), 'a,"b"\nc.png': (60, 0), os.fsdecode(b"none\xff.png"): (0, 0)}
    for name, (left, right) in gray_levels.items():
        image = Image.new("RGB", (128, 64), (right,) * 3)
        image.paste((left,) * 3, (0, 0, 64, 64))
        image.save(name)
    return list(map(Path, ["-two.png", *gray_levels, "missing.png", "-two.png"]))


def run_job(pipeline, files, output_path, resume=False, max_rows=None):
    with open_result_file(output_path, resume) as file:
        list(islice(BulkScoringJob(pipeline).iter_results(files, file), max_rows))
        if max_rows:
            raise KeyboardInterrupt


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_resume_completes_file_truncated_at_any_offset(toy_pipeline, files, name):
    run_job(toy_pipeline, files, output_path := Path(name))
    complete = output_path.read_bytes()
    line_ends = [index + 1 for index, byte in enumerate(complete) if byte == ord("\n")]
    assert len(line_ends) >= 9
    for length in [0, 3, *line_ends, *(end - 1 for end in line_ends)]:
        output_path.write_bytes(complete[:length])
        run_job(toy_pipeline, files, output_path, resume=True)
        # The row of a file that is retried moves to the end.
        assert sorted(output_path.read_bytes().splitlines()) == sorted(complete.splitlines()), length


def test_resume_extends_interrupted_and_finished_parquet(toy_pipeline, files):
    run_job(toy_pipeline, files, Path("whole.parquet"))
    with pytest.raises(KeyboardInterrupt):
        run_job(toy_pipeline, files, output_path := Path("a=1/it's [1].parquet"), max_rows=3)
    run_job(toy_pipeline, files[:4], output_path, resume=True)
    run_job(toy_pipeline, files, output_path, resume=True)
    pd.testing.assert_frame_equal(rows := pd.read_parquet("whole.parquet"), pd.read_parquet(output_path.open("rb")))
    assert rows["verdict"].tolist()[:2] == ["live", "spoof"]
    assert (len(rows), os.listdir("a=1")) == (9, [output_path.name])  # noqa: PTH208


def test_output_is_not_overwritten_or_mixed_with_other_rows(toy_pipeline, files):
    run_job(toy_pipeline, files[:1], output_path := Path("out.csv"))
    with pytest.raises(SpooflensError, match="exists"):
        check_output(output_path, resume=False, replace=False)
    with open_result_file(output_path, resume=True), pytest.raises(SpooflensError, match="another process"):
        run_job(toy_pipeline, files, output_path, resume=True)
    other = type(toy_pipeline.scorer)()
    other.compute_logits = lambda crops: toy_pipeline.scorer.compute_logits(crops) + 1
    with pytest.raises(SpooflensError, match="another model"):
        run_job(replace(toy_pipeline, scorer=other), files, output_path, resume=True)
    for foreign in ("name,age", output_path.read_text() + "a,b\n"):
        output_path.write_text(foreign)
        with pytest.raises(SpooflensError, match="other rows"):
            run_job(toy_pipeline, files, output_path, resume=True)
        assert output_path.read_text() == foreign


@pytest.mark.parametrize("first_index", [0, 1])
def test_shards_cover_each_file_once(toy_pipeline, files, first_index):
    shards = [
        BulkScoringJob(toy_pipeline, Shard.parse(f"{index}/3")).iter_results(files)
        for index in range(first_index, first_index + 3)
    ]
    paths = [[result.path for result in shard] for shard in shards]
    assert all(paths)
    assert sorted(path for shard in paths for path in shard) == sorted(
        result.path for result in BulkScoringJob(toy_pipeline).iter_results(files)
    )
    with pytest.raises(UsageError, match="I/N"):
        Shard.parse("4/3")


def test_path_iterator_is_consumed_lazily(toy_pipeline, files):
    assert next(BulkScoringJob(toy_pipeline).iter_results(repeat(files[0]))).verdict == "live"


def test_score_command_writes_and_resumes_output(toy_pipeline, files, monkeypatch):
    monkeypatch.setattr("spooflens.app.services.scoring.files.load_pipeline", lambda *_, **__: toy_pipeline)
    Path("list.txt").write_text("-two.png\nmissing.png\n")
    for extra_arguments in ([], ["--resume"]):
        result = CliRunner().invoke(cli, ["score", "--from-list", "list.txt", "--out", "out.jsonl", *extra_arguments])
        assert (result.exit_code, result.stdout) == (1, "")
        assert result.stderr.endswith("out.jsonl has 3 rows: 1 error, 1 live, 1 spoof.\n")
    assert CliRunner().invoke(cli, ["--version"]).stdout.startswith("spooflens 0.")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_resume_retries_a_file_that_was_unreadable(toy_pipeline, files, name):
    run_job(toy_pipeline, files, output_path := Path(name))
    Path("missing.png").write_bytes(Path("-two.png").read_bytes())
    with open_result_file(output_path, resume=True) as file:
        job = BulkScoringJob(toy_pipeline)
        assert {result.path for result in job.iter_results(files, file)} == {"missing.png"}
        assert [row.status for row in file.read_results() if row.path == "missing.png"] == ["ok", "ok"]
    assert not job.row_counts["error"]


def test_resume_adds_warning_codes_to_a_file_without_that_column(toy_pipeline, files):
    header = "path,status,verdict,p_live,threshold,box,error,warnings"
    row = 'gone.png,ok,live,0.9,0.5,"[0, 0, 9, 9]",,"[""the face is tiny""]"'
    (output_path := Path("out.csv")).write_text(f"{header}\n{row}\n")
    run_job(toy_pipeline, [Path("gone.png")], output_path, resume=True)
    assert output_path.read_text() == f'{header},warning_codes\n{row},"[""face_too_small""]"\n'


def test_unrelated_file_at_parquet_append_path_is_not_replaced(toy_pipeline, files):
    (foreign_path := Path("out.parquet.jsonl")).write_text('{"name": "mine"}\n')
    with pytest.raises(SpooflensError, match="other rows"):
        run_job(toy_pipeline, files, Path("out.parquet"))
    assert foreign_path.read_text() == '{"name": "mine"}\n'
