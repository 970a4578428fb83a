"""Reading score files from text in tests."""

from spooflens.data_catalog.runs.score_files import read_scores


def read_content(directory, content):
    (directory / "scores.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_scores(directory / "scores.csv")
