"""The one folder that visitors' files live in, and the way from there to `load_photo`.

Gradio's own preprocessing is not used: it converts and re-encodes photos, and trusts a path that comes without `meta`.
"""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from ..drawing import fit
from ..photos import load_photo

MAX_BYTES = 40 * 2**20
KEEP_SECONDS = 600
UPLOADS_ONLY = "The photo must be uploaded: this demo opens no paths or URLs."

_SHOWN_BY_BROWSERS = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".avif", ".bmp"}
_PREVIEW = ".preview.jpg"


class Uploads:
    """A folder that only this user can read, which holds all that is uploaded or made for download."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    @classmethod
    @contextmanager
    def temporary(cls) -> Iterator["Uploads"]:
        """Make a new folder Gradio's cache, in place of the one that all apps share, and delete it afterwards."""
        with tempfile.TemporaryDirectory(prefix="hf-grounding-demo-", ignore_cleanup_errors=True) as folder:
            uploads = cls(Path(folder))
            before = os.environ.get("GRADIO_TEMP_DIR", "")  # Gradio takes an empty one as unset
            os.environ["GRADIO_TEMP_DIR"] = str(uploads.folder)
            try:
                yield uploads
            finally:
                os.environ["GRADIO_TEMP_DIR"] = before

    def holds(self, path: object) -> bool:
        """Whether `path` names a place inside the folder. It is judged by its text, without touching the disk."""
        if not isinstance(path, str) or "\0" in path:
            return False
        return Path(path).is_relative_to(self.folder) and ".." not in Path(path).parts

    def photo(self, upload: Any) -> Image.Image:
        """Decode an upload, given as Gradio's `{"path": ...}`, exactly as if the user had named the file."""
        if not upload:
            raise ValueError("Add a photo first.")
        if not isinstance(upload, dict) or not self.holds(upload.get("path")):
            raise ValueError(UPLOADS_ONLY)
        shown = Path(upload["path"])
        original = Path(upload["path"].removesuffix(_PREVIEW))
        path = original if original.is_file() else shown
        if not (shown.is_file() and path.is_file()):
            raise ValueError(f"The photo was deleted after {KEEP_SECONDS // 60} minutes without use. Add it again.")
        for file in (shown, path):
            os.utime(file)  # Gradio deletes by age
        try:
            return load_photo(path)
        except (OSError, ValueError) as error:
            raise ValueError(str(error).replace(f"{path.parent}{os.sep}", "")) from error

    def preview(self, upload: Any) -> str | None:
        """Check an upload. If browsers cannot show its format, return a JPEG to stand for it on the page."""
        photo = self.photo(upload)
        if Path(upload["path"]).suffix.lower() in _SHOWN_BY_BROWSERS:
            return None
        fit(photo, 1024).save(upload["path"] + _PREVIEW)
        return str(upload["path"] + _PREVIEW)

    def new_file(self, name: str) -> Path:
        """A path for a result, which other visitors cannot guess."""
        return Path(tempfile.mkdtemp(prefix=secrets.token_hex(16), dir=self.folder)) / name
