"""The feature cache: the frozen backbones run once for each photo, and training reads the result from disk.

Nothing in it can be stale. A folder is chosen by the frozen weights, the vocabulary, the precision and a probe of
the present code; an entry in it by the photo's bytes, the view, the text and the labels. Nothing else is in a key,
so other heads, rates, seeds and mixes of sources find the same entries.
"""

import random
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from datasets import Dataset
from torch import nn
from tqdm.auto import tqdm

from ..data import annotation, iterate
from ..data.augmentation import View, can_flip
from ..digests import FileDigests, digest, digest_tensors
from ..files import cache_folder
from ..photos import load_photo
from .extraction import Extractor, to_16_bits
from .recipe import Recipe
from .rehearsal import rehearse
from .store import Store, Tensors, matching_folder

FORMAT_VERSION = 1
_ROWS_PER_PASS = 8  # when each row costs a pass through a backbone
_TEXTS_PER_PASS = 128


@dataclass(frozen=True, slots=True)
class Entry:
    """The keys of one row in one view."""

    photo: int
    row: int
    text: int


_Job = dict[View, dict[Entry, int]]  # what is missing for one photo: view -> entry -> row number


class FeatureCache:
    """Features, token ids and labels of records, for one frozen model."""

    def __init__(self, model: Any, processor: Any, recipe: Recipe, accelerator: Accelerator) -> None:
        self.accelerator, self.processor = accelerator, processor
        self.augmentation = recipe.augmentation.for_field(processor.text_field)
        self.extractor = Extractor(model.eval(), processor, accelerator)
        self.modules: list[nn.Module] = model.cached_modules()
        self._content = FileDigests()
        root = Path(recipe.cache_dir or cache_folder("features")).expanduser()

        self.probe = self.extractor.probe()
        self.folder = self._folder(root, self.modules, self.probe)
        self.stores = {name: Store(self.folder / name) for name in self.probe}
        if recipe.text == "frozen" and hasattr(model, "extract_text_features"):  # once for each distinct text
            text_modules = model.backbones()["text"]
            self.probe["texts"] = self.extractor.text_probe()
            self.stores["texts"] = Store(self._folder(root, text_modules, {"texts": self.probe["texts"]}) / "texts")
            self.modules = self.modules + text_modules

    def _folder(self, root: Path, modules: list[nn.Module], probe: dict[str, Tensors]) -> Path:
        weights = digest_tensors(tensor for module in modules for tensor in module.state_dict().values())
        vocabulary = sorted(self.processor.tokenizer.get_vocab().items())
        key = digest(FORMAT_VERSION, weights, vocabulary, self.accelerator.mixed_precision)
        flat = {f"{kind}.{name}": tensor.cpu() for kind in probe for name, tensor in probe[kind].items()}
        return matching_folder(root, key, flat)

    def batch(self, entries: Sequence[Entry], labelled: bool = True) -> dict[str, Any]:
        """The model's arguments for these entries."""
        rows = [entry.row for entry in entries]
        features = self.stores["photos"].gather([entry.photo for entry in entries]) | self.stores["rows"].gather(rows)
        if "texts" in self.stores:
            features |= self.stores["texts"].gather([entry.text for entry in entries])
        inputs = self.stores["inputs"].gather(rows)
        wanted = {key: value for key, value in inputs.items() if labelled or key not in self.extractor.label_keys}
        return {"features": features, **wanted}

    def add(self, records: Dataset, views: int, name: str) -> list[list[Entry]]:
        """Compute what is missing, sharing the work among the processes, and return each row's entries."""
        for store in self.stores.values():
            store.refresh()
        entries: list[list[Entry]] = []
        jobs: dict[int, _Job] = defaultdict(lambda: defaultdict(dict))
        texts: dict[int, Entry] = {}
        for number, (photo, row_views) in enumerate(self._entries(records, views)):
            entries.append([entry for _, entry in row_views])
            for view, entry in row_views:
                texts.setdefault(entry.text, entry)
                if not self._has(entry):
                    jobs[photo][view][entry] = number
        missing_texts = [entry for key, entry in texts.items() if key not in self.stores.get("texts", texts)]
        self._check_room(list(jobs.values()), len(missing_texts))
        if numbers := sorted({number for job in jobs.values() for rows in job.values() for number in rows.values()}):
            rehearse(records.select(numbers), self.processor, quiet=not self.accelerator.is_main_process)
        self.accelerator.wait_for_everyone()
        with self.extractor.mixed_precision(self.modules):
            # Work is dealt by key, so the processes agree on it even while another run is adding to the cache.
            for job in self._work([job for photo, job in jobs.items() if self._mine(photo)], f"Caching {name}"):
                self._compute_photo(records, job)
            for chunk in self._work(self._by_length(missing_texts), f"Caching texts of {name}"):
                features = self.extractor.text_features(self.stores["inputs"].gather([entry.row for entry in chunk]))
                self.stores["texts"].add([entry.text for entry in chunk], to_16_bits(features))
        return entries

    def _entries(self, records: Dataset, count: int) -> Iterator[tuple[int, list[tuple[View, Entry]]]]:
        """Each row's photo and its views. A photo's views follow from its bytes, so that all its rows share them."""
        shown: dict[int, list[tuple[View, int]]] = {}
        for record in iterate(records):
            photo, text = self._content(record["image"]), record[self.processor.text_field]
            if photo not in shown:
                rng = random.Random(photo)
                drawn = [View(), *(self.augmentation.photo_view(rng) for _ in range(count - 1))]
                shown[photo] = [(view, digest(photo, view)) for view in drawn]
            mask = record["mask"] and self._content(record["mask"])
            row = digest(text, record["box"], record["absent"], record["answers"], record["polygons"], mask)
            flips = count == 1 or can_flip(text, {"answer": " ".join(record["answers"] or ())})
            usable = [(view, key) for view, key in shown[photo] if flips or not view.flip]
            yield photo, [(view, Entry(key, digest(key, row), digest(view.text(text)))) for view, key in usable]

    def _has(self, entry: Entry) -> bool:
        return entry.photo in self.stores["photos"] and all(entry.row in self.stores[s] for s in ("rows", "inputs"))

    def _mine(self, key: int) -> bool:
        return key % self.accelerator.num_processes == self.accelerator.process_index

    def _check_room(self, jobs: list[_Job], texts: int) -> None:
        views = [rows for job in jobs for rows in job.values()]
        photos = sum(next(iter(rows)).photo not in self.stores["photos"] for rows in views)
        counts = {"photos": photos, "rows": sum(map(len, views)), "inputs": sum(map(len, views)), "texts": texts}
        stored = {kind: probe if kind == "inputs" else to_16_bits(probe) for kind, probe in self.probe.items()}
        needed = sum(counts[kind] * tensor[0].nbytes for kind in stored for tensor in stored[kind].values())
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise OSError(
                f"The feature cache needs {needed / 1e9:.1f} GB more, and {self.folder.parent} has {free / 1e9:.1f} GB "
                "free. Give another --cache_dir, fewer --views, or `--cache false`."
            )

    def _work(self, items: list[Any], description: str) -> Iterator[Any]:
        """Yield this process's items. Then write what is done, and see what the other processes wrote."""
        try:
            yield from tqdm(items, description, disable=not (items and self.accelerator.is_main_process), mininterval=2)
        finally:
            for store in self.stores.values():
                store.flush()
        self.accelerator.wait_for_everyone()
        for store in self.stores.values():
            store.refresh()

    def _compute_photo(self, records: Dataset, job: _Job) -> None:
        numbers = sorted({number for rows in job.values() for number in rows.values()})
        found = dict(zip(numbers, records.__getitems__(numbers), strict=True))
        photo = load_photo(found[numbers[0]]["image"])
        for view, missing in job.items():
            pending = list(missing)
            size = _ROWS_PER_PASS if self.probe["rows"] else len(pending)
            for entries in (pending[start : start + size] for start in range(0, len(pending), size)):
                rows = [found[missing[entry]] for entry in entries]
                texts = [row[self.processor.text_field] for row in rows]
                batch = self.extractor.encode(photo, texts, [annotation(row, photo.size) for row in rows], view)
                self._store(entries, batch)

    def _store(self, entries: list[Entry], batch: Tensors) -> None:
        photo, keys = entries[0].photo, [entry.row for entry in entries]
        known = photo in self.stores["photos"]
        of_photo, of_rows = ({}, {}) if known and not self.probe["rows"] else self.extractor.features(batch)
        if not known:
            self.stores["photos"].add([photo], to_16_bits(of_photo))
        self.stores["rows"].add(keys, to_16_bits(of_rows))
        self.stores["inputs"].add(keys, self.extractor.row_inputs(batch))

    def _by_length(self, entries: list[Entry]) -> list[list[Entry]]:
        """This process's texts, in batches of like length so that little of the work is padding."""
        mine = [entry for entry in entries if self._mine(entry.text)]
        if not mine:
            return []
        lengths = self.stores["inputs"].gather([entry.row for entry in mine])["attention_mask"].sum(1)
        return [[mine[i] for i in chunk] for chunk in lengths.argsort(stable=True).split(_TEXTS_PER_PASS)]
