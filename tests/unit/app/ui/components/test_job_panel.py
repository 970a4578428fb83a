import time
from unittest.mock import Mock

import gradio as gr
import pytest

from spooflens.app.server.uploads import UploadStore
from spooflens.app.ui.components.job_panel import JobPanel


def create_start_callback(uploads, jobs, **options):
    """What a click would call, with the dropped files."""
    click = Mock()
    with gr.Blocks():
        JobPanel(uploads, str).start_on(click, lambda _: jobs.pop(0), [gr.File()], **options)
    return click.call_args.args[0]


def create_waiting_job():
    return Mock(is_running=True, get_progress=lambda: ("Waiting for another job", 0, 0))


def test_queued_job_holds_uploads_and_blocks_second_job(tmp_path):
    (face := tmp_path / "face.jpg").touch()
    uploads, job = UploadStore(tmp_path), create_waiting_job()
    start = create_start_callback(uploads, [job])
    start([str(face)])
    with pytest.raises(gr.Error, match="still running"):
        start(None)
    for running in (True, False):
        job.is_running = running
        uploads.delete_expired(before=time.time() + 1)
        assert face.exists() == running


def test_job_is_polled_to_completion_in_one_request(tmp_path):
    job = create_waiting_job()
    job.wait, job.join = lambda: "all done", lambda _: setattr(job, "is_running", False)
    with gr.Blocks() as blocks:
        (jobs := JobPanel(UploadStore(tmp_path), str)).start_on(click := Mock(), lambda: job)
    click.call_args.args[0]()
    (follow,) = (event.fn for event in blocks.fns.values() if (jobs.started._id, "change") in event.targets)
    waiting, ended, _ = follow()
    assert "Waiting for another job" in waiting[0]
    assert "all done" in ended[0] and ended[-1] == job.id


def test_supersede_cancels_previous_job(tmp_path):
    old, new = create_waiting_job(), create_waiting_job()
    start = create_start_callback(UploadStore(tmp_path), [old, new], title=lambda _: "UMAP of <b>", supersede=True)
    start(None)
    assert "UMAP of &lt;b&gt;" in start(None)[0]
    assert (old.cancel.called, new.cancel.called) == (True, False)
