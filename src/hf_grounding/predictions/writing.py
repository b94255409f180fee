"""The output of `predict`: a JSONL file that grows row by row, and that an interrupted run can go on with."""

import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import datasets
from filelock import FileLock, Timeout

from ..data import iterate, photo_key
from ..files import atomic_path

MASK_NAMES = "[0-9]" * 8 + ".png"


def mask_folder(output: Path) -> Path:
    """Where the masks go. They are named by row number, so nothing in the data decides where a file is written."""
    return output.with_name(f"{output.name}.masks")


def unfinished_marker(output: Path) -> Path:
    """The file that stands beside an output until its last row is written, and says which run it belongs to."""
    return output.with_name(f"{output.name}.unfinished")


def encode(prediction: Mapping[str, Any]) -> dict[str, Any]:
    """The prediction with its mask as PNG bytes, small enough to send to the process that writes."""
    if prediction.get("mask") is None:
        return dict(prediction)
    file = io.BytesIO()
    prediction["mask"].save(file, "PNG")
    return {**prediction, "mask": file.getvalue()}


def fingerprint(pipe: Any, records: datasets.Dataset) -> str:
    """A digest of what decides the predictions: the weights in their precision, the settings, the rows and photos."""
    digest = hashlib.sha256(str(pipe.digest()).encode())
    stamp = lru_cache(1024)(_stamp)
    for record in iterate(records):
        key = record["image"] and photo_key(record["image"])
        digest.update(repr((key, key and stamp(key), record["text"], record["question"])).encode())
    return digest.hexdigest()


class PredictionWriter:
    """Appends predictions to an open file. `rows` and `errors` count those of an earlier, interrupted run too."""

    def __init__(self, output: Path, file: IO[bytes]) -> None:
        self.output, self.file = output, file
        self.rows = self.errors = self.truncated = 0
        self.first_error: str | None = None
        file.seek(0)
        kept = 0
        for line in file:
            try:
                prediction = json.loads(line)
            except ValueError:
                break
            if not line.endswith(b"\n") or ("mask" in prediction and not (output.parent / prediction["mask"]).exists()):
                break
            kept += len(line)
            self._count(prediction)
        file.seek(kept)
        file.truncate()

    def write(self, prediction: dict[str, Any]) -> None:
        """Add the next row, given by `encode`. Its mask is on disk before the line that names it."""
        if prediction.get("mask") is not None:
            path = mask_folder(self.output) / f"{self.rows + 1:08}.png"
            with atomic_path(path) as temporary:
                temporary.write_bytes(prediction["mask"])
            prediction = prediction | {"mask": path.relative_to(self.output.parent).as_posix()}
        self.file.write(json.dumps(prediction).encode() + b"\n")
        self.file.flush()
        self._count(prediction)

    def _count(self, prediction: Mapping[str, Any]) -> None:
        self.rows += 1
        self.errors += "error" in prediction
        self.truncated += "truncated" in prediction
        self.first_error = self.first_error or prediction.get("error")


@contextmanager
def open_predictions(output: Path, run: str, restart: bool = False) -> Iterator[PredictionWriter]:
    """Go on with an unfinished `output` of the same `run` (a `fingerprint`), or start it afresh.

    The unfinished output of another run is neither extended nor, without `restart`, thrown away.
    """
    output.parent.mkdir(parents=True, exist_ok=True)
    marker = unfinished_marker(output)
    with _only_writer(output):
        resume = marker.exists() and output.exists() and output.stat().st_size > 0 and not restart
        if resume and marker.read_text() != run:
            raise ValueError(
                f"{output} is the unfinished output of another model, precision or data. "
                "Choose another --output, or give --restart to discard it"
            )
        if not resume:
            output.write_bytes(b"")
            for mask in mask_folder(output).glob(MASK_NAMES):
                mask.unlink()
            marker.write_text(run)
        with output.open("r+b") as file:
            yield PredictionWriter(output, file)
        marker.unlink()


@contextmanager
def _only_writer(output: Path) -> Iterator[None]:
    lock = FileLock(f"{output}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"another process is writing {output}") from None
    try:
        yield
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
