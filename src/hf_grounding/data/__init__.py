"""Datasets of any supported format, read into one kind of record."""

from .checks import check_records
from .labels import annotation
from .leaks import shared_photos
from .loading import load_records
from .parsing import records_from
from .record import FEATURES, Record, iterate, photo_key, text_field_of
from .source import Source

__all__ = [
    "FEATURES",
    "Record",
    "Source",
    "annotation",
    "check_records",
    "iterate",
    "load_records",
    "photo_key",
    "records_from",
    "shared_photos",
    "text_field_of",
]
