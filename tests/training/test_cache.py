import json
import shutil
from collections import namedtuple
from pathlib import Path

import pytest
import torch
from PIL import Image

from hf_grounding.files import atomic_path
from hf_grounding.models.qmvg import QMVGModel
from hf_grounding.training import cache, store
from hf_grounding.training.cache import FeatureCache
from hf_grounding.training.store import Store

from .runs import FROZEN, assert_same_run, log, run

PLAIN = {"augmentation": {"flip": 0, "jitter": 0, "crop": 0, "min_scale": 1, "translate": False}}


@pytest.fixture
def computed(monkeypatch):
    """Run once with frozen backbones, and return how many photos had to be decoded for the cache."""
    decoded, load_photo = [], cache.load_photo
    monkeypatch.setattr(cache, "load_photo", lambda photo: decoded.append(photo) or load_photo(photo))

    def count(**fields):
        decoded.clear()
        shutil.rmtree("out", ignore_errors=True)
        run(**FROZEN | {"train_data": "a.jsonl", "stop_after": 0} | fields)
        return len(decoded)

    return count


def test_cached_features_give_the_loss_and_scores_of_the_photos():
    fields = FROZEN | PLAIN | {"steps": 1, "learning_rate": 0}
    run("cached", **fields)
    run("live", cache=False, **fields)
    (cached_loss, cached), (live_loss, live) = log("cached"), log("live")
    assert list(Path("cache").glob("*/photos/*.shard"))
    assert cached_loss["loss"] == pytest.approx(live_loss["loss"], rel=1e-3)
    scores = [entry["validation"]["unseen scenes"]["mean_iou"] for entry in (cached, live)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_shards_can_be_written_in_the_midst_of_a_bfloat16_build(monkeypatch):
    run("whole", precision="bf16", cache_dir="one shard", **FROZEN)
    monkeypatch.setattr(store, "_SHARD_BYTES", 0)
    run(precision="bf16", **FROZEN)
    assert len(list(Path("cache").glob("*/photos/*.shard"))) > 5
    assert list(Path("cache").glob("*/texts/*.shard"))
    assert_same_run("whole", "out")


def test_training_from_the_cache_runs_no_backbone_and_repeats_exactly(monkeypatch):
    run("first", **FROZEN)
    calls, run_swin = [], QMVGModel.run_swin
    monkeypatch.setattr(QMVGModel, "run_swin", lambda *args: calls.append(1) or run_swin(*args))
    run("second", **FROZEN)
    assert len(calls) == 1  # the probe
    assert_same_run("first", "second")


def test_other_heads_rates_and_sources_reuse_the_cache(computed, write_rows):
    for name, scenes in (("a.jsonl", 4), ("b.jsonl", 3)):  # with one vocabulary, which a random model takes from them
        write_rows(name, scenes, lambda row: row | {"text": "it"})
    assert computed() == 4
    assert computed(learning_rate=0.5, batch_size=2, **{"model_args.num_stages": 2, "model_args.hidden_size": 16}) == 0
    assert computed(views=1) == 0
    assert computed(train_data=["a.jsonl", "b.jsonl"]) == 3


@pytest.mark.parametrize(
    "fields",
    [
        {"seed": 1},  # other random backbones
        {"model_args.image_size": 64},
        {"model_args.max_text_length": 14},
        {"precision": "bf16"},
        {"views": 3},
        {"augmentation.min_scale": 0.5},
    ],
    ids=str,
)
def test_a_setting_that_changes_the_features_is_not_served_old_ones(fields, computed, write_rows):
    write_rows("a.jsonl", 2)
    assert (computed(), computed(**fields), computed()) == (2, 2, 0)


def test_an_edited_photo_or_box_is_computed_again(computed, write_rows):
    write_rows("a.jsonl", 3)
    computed()
    Image.open("a-1.png").rotate(90).save("a-1.png")
    assert computed() == 1
    first, *rest = Path("a.jsonl").read_text().splitlines()
    Path("a.jsonl").write_text("\n".join([json.dumps(json.loads(first) | {"box": [1, 2, 30, 40]}), *rest]))
    assert computed() == 1


def test_changed_code_is_not_served_old_features(computed, write_rows, monkeypatch):
    write_rows("a.jsonl", 2)
    computed()
    extract = QMVGModel.extract_features
    monkeypatch.setattr(
        QMVGModel,
        "extract_features",
        lambda self, pixel_values, **rest: extract(self, pixel_values=-pixel_values, **rest),
    )
    assert computed() == 2


def test_an_interrupted_build_goes_on_where_it_stopped(computed, write_rows, monkeypatch):
    write_rows("a.jsonl", 5)
    done, compute = [], FeatureCache._compute_photo

    def stop_at_the_fourth(*args):
        if len(done) == 3:
            raise KeyboardInterrupt
        done.append(compute(*args))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FeatureCache, "_compute_photo", stop_at_the_fourth)
        computed()
    assert computed() == 2


def test_a_cut_shard_is_made_again(computed, write_rows):
    write_rows("a.jsonl", 2)
    computed()
    (shard,) = Path("cache").glob("*/photos/*.shard")
    shard.write_bytes(shard.read_bytes()[:-300])
    assert (computed(), computed()) == (2, 0)


def test_a_cache_that_cannot_fit_is_refused_before_it_is_begun(computed, write_rows, monkeypatch):
    write_rows("a.jsonl", 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(OSError, match="--cache_dir"):
        computed()
    assert not list(Path("cache").glob("*/*/*.shard"))


def test_a_flipped_view_stores_the_mirrored_box_with_the_swapped_words(write_rows, monkeypatch):
    write_rows("a.jsonl", 1, lambda row: row | {"text": "left right left", "box": [0, 16, 16, 48]})
    batches, forward = [], QMVGModel.forward
    monkeypatch.setattr(QMVGModel, "forward", lambda self, **batch: batches.append(batch) or forward(self, **batch))
    run(train_data="a.jsonl", **FROZEN, **{"augmentation.flip": 1})
    seen = {
        (tuple(ids[1:4].tolist()), tuple(box.tolist()))
        for batch in batches
        for ids, box in zip(batch["input_ids"], batch["labels"], strict=True)
    }
    left, right = 5, 6  # the commonest words follow the five special tokens
    assert seen == {((left, right, left), (0.125, 0.5, 0.25, 0.5)), ((right, left, right), (0.875, 0.5, 0.25, 0.5))}


def test_a_store_leaves_alone_a_shard_that_another_process_is_writing(tmp_path):
    with atomic_path(tmp_path / "1-1.shard") as partial:
        partial.write_bytes(b"half")
        Store(tmp_path)
        assert partial.exists()


def test_a_store_gathers_across_shards_in_the_asked_order(tmp_path):
    store = Store(tmp_path / "store")
    for keys in ([10, 2**127], [30]):
        store.add(keys, {"x": torch.tensor([[key % 7] for key in keys], dtype=torch.bfloat16)})
        store.flush()
    assert Store(tmp_path / "store").gather([30, 10, 2**127, 10])["x"].tolist() == [[2], [3], [2**127 % 7], [3]]
