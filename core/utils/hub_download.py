"""Downloads from the Hugging Face Hub, pinned to a revision and verified by hash."""

import errno
import ssl
from contextlib import suppress
from functools import partial
from http.client import responses
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import FileMetadataError, HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled
from tqdm import tqdm

from spooflens.core.utils.errors import CanceledError, SpooflensError, format_error
from spooflens.core.utils.hashing import compute_cached_sha256
from spooflens.core.utils.progress import ProgressCallback

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)


class HubFile(NamedTuple):
    """A file at one revision of a Hub repository, with its expected hash and size in bytes."""

    repository: str
    filename: str
    revision: str
    sha256: str
    size: int

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.filename}"


def fetch_hub_file(file: HubFile, name: str, alternative: str, progress: ProgressCallback) -> Path:
    """Return a file from the Hub cache, downloading it only if it is missing or damaged.

    Args:
        file: The file to fetch.
        name: Its name in progress and error messages.
        alternative: Another way to supply the file, which is appended to error messages.
        progress: Receives the download progress in MB.

    Raises:
        SpooflensError: The download fails, or its hash is wrong.
    """
    # The files are public. Without `token=False` the client sends the user's token, and fails if that has expired.
    download = partial(hf_hub_download, file.repository, file.filename, revision=file.revision, token=False)
    damaged_path = None
    with suppress(LocalEntryNotFoundError):
        path = Path(download(local_files_only=True))
        if compute_cached_sha256(path) == file.sha256:
            return path
        damaged_path = path
    bar_class = _make_progress_bar_class(
        f"Downloading {name}{' again, as it was damaged' if damaged_path else ''} (MB)", progress
    )
    try:
        path = Path(download(force_download=bool(damaged_path), tqdm_class=bar_class))
    except CanceledError:
        raise
    except Exception as error:  # the hub's client propagates whatever its HTTP and storage libraries raise
        cause = (
            f"{damaged_path} is damaged, and downloading it again failed"
            if damaged_path
            else f"could not download {name}"
        )
        raise SpooflensError(f"{cause}: {_describe_failure(error)}, or {alternative}") from error
    if compute_cached_sha256(path) != file.sha256:
        raise SpooflensError(f"{name} arrived damaged; try again, or {alternative}")
    return path


def _describe_failure(error: BaseException) -> str:
    """Return the cause of a failed download and its remedy. The client wraps most causes in one generic error."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    host = urlsplit(constants.ENDPOINT).hostname
    for cause in chain:
        if isinstance(cause, HfHubHTTPError):
            return _describe_status(host, cause.response.status_code)
        if isinstance(cause, OfflineModeIsEnabled):
            return "offline mode is on; unset HF_HUB_OFFLINE"
        if isinstance(cause, FileMetadataError):
            return f"the response from {host} is not the Hub's; check HF_ENDPOINT and any proxy or captive portal"
        if type(cause).__name__ == "ProxyError":  # the client's HTTP library changes between its versions
            return f"the proxy refused the connection ({cause}); check HTTPS_PROXY and its credentials"
        if isinstance(cause, ssl.SSLError):
            return f"the TLS connection to {host} failed ({cause.reason}); check SSL_CERT_FILE and any proxy"
        if isinstance(cause, OSError) and cause.errno in DISK_ERRORS:
            return f"{format_error(cause)}; make the cache writable or move it with HF_HOME"
    detail = " ".join(str(chain[-1]).split())[:200] or type(chain[-1]).__name__
    proxies = getproxies()
    if proxies.keys() & {"all", urlsplit(constants.ENDPOINT).scheme} and not proxy_bypass(host or ""):
        return f"{host} cannot be reached through the proxy ({detail}); check HTTPS_PROXY"
    return f"{host} cannot be reached ({detail}); try again online"


def _describe_status(host: str | None, status: int) -> str:
    if status in (401, 403):
        remedy = "the file is public and no token is sent, so check HF_ENDPOINT and any proxy or firewall"
    elif status == 407:
        remedy = "check the proxy's credentials in HTTP_PROXY or HTTPS_PROXY"
    else:
        remedy = "try again later" if status == 429 or status >= 500 else "check HF_ENDPOINT"
    return f"the request to {host} got HTTP {status} {responses.get(status, '')}; {remedy}"


def _make_progress_bar_class(stage: str, progress: ProgressCallback) -> type[tqdm]:
    class Bar(tqdm):
        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            progress(stage, int(self.n) >> 20, int(self.total or 0) >> 20)

    return Bar
