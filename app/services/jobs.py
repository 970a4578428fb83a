"""Running heavy services in a child process, one at a time, so that the server stays responsive."""

import os
import pickle
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from filelock import Timeout

from spooflens.core.utils.errors import CanceledError, SpooflensError, format_error
from spooflens.data_catalog.storage import jobs
from spooflens.data_catalog.storage.workspace import Workspace

REPORT_INTERVAL_SECONDS = 0.5


class Job:
    """A call of `service(workspace, *args, progress=..., **kwargs)` in a child process, which starts at once.

    The arguments and the result must be picklable.

    Attributes:
        result: The return value, once the job has succeeded.
        error: The failure, once the job has failed or was canceled.
    """

    def __init__(self, workspace: Workspace, service: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        self.workspace = workspace
        self.id = uuid.uuid4().hex
        self.result: Any = None
        self.error: SpooflensError | None = None
        jobs.create_job(workspace, self.id, "Starting")
        request = pickle.dumps((workspace, self.id, service, args, kwargs))
        self._thread = threading.Thread(target=self._run, args=(request,), daemon=True)
        self._thread.start()

    def _run(self, request: bytes) -> None:
        # -P: a file in the working directory must not shadow a library.
        command = [sys.executable, "-P", "-m", __name__]
        try:
            with self.workspace.lock(f"job-{self.id}"):  # the child stops if it can acquire this lock
                child = subprocess.run(command, input=request, stdout=subprocess.PIPE)
            if child.returncode:
                raise SpooflensError(f"the job stopped with exit code {child.returncode}; see the server's output")
            self.result, self.error = pickle.loads(child.stdout)
        except (SpooflensError, OSError) as error:
            self.error = SpooflensError(format_error(error))
        with suppress(SpooflensError):  # a full disk, which the job's own error reports
            jobs.remove_job(self.workspace, self.id)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def get_progress(self) -> tuple[str, int, int]:
        """Return the stage, the finished units and the total units."""
        return jobs.read_progress(self.workspace, self.id)

    def cancel(self) -> None:
        """Ask the job to stop at its next progress report."""
        jobs.cancel_job(self.workspace, self.id)

    def join(self, timeout: float) -> None:
        """Block until the job ends, or for `timeout` seconds."""
        self._thread.join(timeout)

    def wait(self) -> Any:
        """Block until the job ends, and return its result.

        Raises:
            SpooflensError: The job failed or was canceled.
        """
        self._thread.join()
        if self.error:
            raise self.error
        return self.result


class _CatalogProgress:
    """The child's progress callback. It reports through the catalog, and raises if the job is canceled."""

    def __init__(self, workspace: Workspace, job: str) -> None:
        self._workspace, self._job, self._last_report_time = workspace, job, 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._last_report_time >= REPORT_INTERVAL_SECONDS:
            if self._is_orphaned() or jobs.report_progress(self._workspace, self._job, stage, done, total):
                raise CanceledError("cancelled")
            self._last_report_time = time.monotonic()

    def _is_orphaned(self) -> bool:
        """Return whether the server has exited, after which nothing can monitor or cancel the job."""
        with suppress(Timeout), self._workspace.lock(f"job-{self._job}").acquire(timeout=0):
            jobs.remove_job(self._workspace, self._job)
            return True
        return False


def _run_job() -> Any:
    workspace, job, service, args, kwargs = pickle.load(sys.stdin.buffer)
    progress = _CatalogProgress(workspace, job)
    while True:
        try:
            job_lock = workspace.lock("heavy-job").acquire(timeout=REPORT_INTERVAL_SECONDS)
        except Timeout:
            progress("Waiting for another job", 0, 0)
            continue
        with job_lock:
            return service(workspace, *args, progress=progress, **kwargs)


if __name__ == "__main__":
    with suppress(BrokenPipeError, KeyboardInterrupt), os.fdopen(os.dup(1), "wb") as result_stream:
        os.dup2(2, 1)  # a library's output must not mix with the pickled result
        try:
            pickle.dump((_run_job(), None), result_stream)
        except SpooflensError as error:
            pickle.dump((None, error), result_stream)
        except OSError as error:
            pickle.dump((None, SpooflensError(format_error(error))), result_stream)
