"""The published layouts, from made-up files in each."""

import json
import os
import pickle
from collections import OrderedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from hf_grounding.data import Source, annotation, check_records, load_records
from hf_grounding.data.readers import benchmark
from hf_grounding.data.readers.pickles import load_pickle

NAME = "COCO_train2014_000000000009.jpg"
PHOTO = {"id": 9, "file_name": NAME, "width": 100, "height": 80}
XYWH, XYXY = [10, 20, 30, 40], [10, 20, 40, 60]
OBJECT = {"id": 5, "image_id": 9, "category_id": 1, "bbox": XYWH, "iscrowd": 0}
SQUARE = [{"x": x, "y": y} for x, y in [(-1, 0), (10, 0), (10, 10), (-1, 10)]]


def phrases(source):
    return [(record["text"], record["box"]) for record in check_records(load_records(source), "text")]


def ref(split, *texts):
    sentences = [{"sent": text, "raw": text.upper()} for text in texts]
    return {"ref_id": 1, "ann_id": 5, "image_id": 9, "split": split, "file_name": "no_5.jpg", "sentences": sentences}


@pytest.fixture
def refer(write, picture):
    picture(f"images/mscoco/images/train2014/{NAME}"), picture(f"images/saiapr_tc-12/{NAME}")

    def make(name, **splitters):
        for splitter, refs in splitters.items():
            write(f"{name}/refs({splitter}).p", pickle.dumps(refs, protocol=0))
        return write(f"{name}/instances.json", {"images": [PHOTO], "annotations": [OBJECT]}).parent

    return make


def test_refer_has_a_row_for_each_sentence_and_keeps_splits_apart(refer, caplog, monkeypatch):
    folder = refer("refcoco", unc=[ref("testA", "man", "he"), ref("testB", "cup")], google=[ref("testA", "other")])
    assert phrases(Source(folder, split="testA")) == [("man", XYXY), ("he", XYXY)]
    assert "RefCOCO testA has 2 rows here but 5,657 as published" in caplog.text
    caplog.clear()
    monkeypatch.setitem(benchmark.PUBLISHED["RefCOCO"], "testB", 1)
    assert phrases(Source(folder / "refs(unc).p", split="testB")) == [("cup", XYXY)]
    assert not caplog.text
    with pytest.raises(ValueError, match="has no split 'test'; it has: testA, testB"):
        load_records(Source(folder, split="test"))
    with pytest.raises(ValueError, match="fixed layout"):
        load_records(Source(folder, split="testA", box_format="xyxy"))


def test_refcocog_needs_its_splitter_named(refer):
    folder = refer("refcocog", umd=[ref("val", "umd")], google=[ref("val", "google")])
    with pytest.raises(ValueError, match=r"google, umd.*--subset"):
        load_records(Source(folder, split="val"))
    assert phrases(Source(folder, split="val", subset="umd")) == [("umd", XYXY)]


def test_refclef_counts_a_ref_in_each_split_of_its_tag(refer):
    folder = refer("refclef", unc=[ref("testAB", "sky"), ref("testC", "sea")])
    assert phrases(Source(folder, split="testB")) == [("sky", XYXY)]


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("name", "photos", "entry"),
    [
        ("unc+", "ln_data/other/images/mscoco/images/train2014", (NAME, "5.pth", XYWH, "dog", [])),
        ("gref_umd", "data/other/images/mscoco/images/train2014", (NAME, {}, list(np.float64(XYWH)), "dog", [])),
        ("referit", "ln_data/referit/images", (NAME, "5.pth", XYXY, "dog", [])),
        ("flickr", "ln_data/Flickr30k/flickr30k-images", (NAME, np.array(XYXY), "dog")),
    ],
)
def test_transvg_files_follow_the_convention_of_their_name(name, photos, entry, zipped, picture, write):
    picture(f"{photos}/{NAME}")
    path = write(f"data/{name}/{name}_val.pth", b"")
    write(f"data/{name}/corpus.pth", b"not a split")
    torch.save([entry], path, _use_new_zipfile_serialization=zipped)
    assert phrases(path) == phrases(Source(path.parent, split="val")) == [("dog", XYXY)]
    with pytest.raises(ValueError, match="--box-format"):
        load_records(path.rename(path.with_name("mine.pth")))


@pytest.mark.parametrize("kind", ["pickle", "zipped", "legacy", "array"])
def test_a_hostile_pickle_runs_no_code(kind, tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / ("refs(unc).p" if kind == "pickle" else "unc_val.pth")
    if kind == "pickle":
        path.write_bytes(pickle.dumps([Hostile()]))
    else:
        value = np.array([Hostile()]) if kind == "array" else [Hostile()]
        torch.save(value, path, _use_new_zipfile_serialization=kind != "legacy")
    with pytest.raises(ValueError, match=r"only plain data|not of numbers"):
        load_records(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_plain_pickles_load_and_cut_ones_are_named(protocol, write):
    content = pickle.dumps(["é", OrderedDict(a=np.int32(3)), np.array([1.5, 2], ">f4")], protocol)
    assert load_pickle(write("a.p", content)) == ["é", {"a": 3}, [1.5, 2]]
    with pytest.raises(ValueError, match=r"cannot load .*cut\.p"):
        load_pickle(write("cut.p", content[:-5]))


def test_flickr_merges_a_phrases_boxes_and_counts_from_zero(write, picture, tmp_path):
    def item(names, *box):
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        inside = f"<bndbox>{corners.format(*box)}</bndbox>" if box else "<scene>1</scene>"
        return f"<object>{''.join(f'<name>{name}</name>' for name in names)}{inside}</object>"

    picture("flickr30k-images/7.jpg")
    objects = item("12", 1, 1, 11, 21) + item("2", 31, 11, 51, 41) + item("3")
    write("Annotations/7.xml", f"<annotation><size><width>100</width><height>80</height></size>{objects}</annotation>")
    write("Sentences/7.txt", "[/EN#1/people/other A boy] of [/EN#2/people two] in [/EN#3/scene a park] [/EN#0/x now]")
    write("Sentences/8.txt", "[/EN#1/people Someone else]"), write("val.txt", "7\r\n"), write("train.txt", "8\n")
    assert phrases(Source(tmp_path, split="val")) == [("A boy", [0, 0, 10, 20]), ("two", [0, 0, 50, 40])]


def test_coco_uses_only_names_that_pick_one_object(write, picture, caplog):
    picture(f"val2017/{NAME}")
    objects = [OBJECT, *[OBJECT | {"category_id": 2}] * 2, OBJECT | {"category_id": 3, "iscrowd": 1}]
    categories = [{"id": number, "name": name} for number, name in enumerate(["dog", "cup", "person"], 1)]
    path = write(
        "annotations/instances_val2017.json", {"images": [PHOTO], "annotations": objects, "categories": categories}
    )
    assert phrases(path) == [("dog", XYXY)]
    assert "left out 3 of 4" in caplog.text


def test_mdetr_captions_are_the_phrases(write, picture):
    picture(NAME)
    photo = PHOTO | {"caption": "the left dog", "width": "100"}
    assert phrases(write("finetune.json", {"images": [photo], "annotations": [OBJECT]})) == [("the left dog", XYXY)]


def test_the_hubs_two_layouts_of_refcoco(picture, tmp_path, caplog):
    photo = picture(f"photos/{NAME}")
    lmms = {"question_id": "5", "image": {"bytes": photo.read_bytes(), "path": None}, "question": "Caption it."}
    lmms |= {"answer": ["man", "he"], "bbox": XYWH, "iscrowd": 0, "file_name": NAME}
    jxu = ref("testA", "man", "he") | {
        "bbox": XYXY,
        "raw_anns": json.dumps(OBJECT),
        "raw_image_info": json.dumps(PHOTO),
    }
    for name, split, row in (("RefCOCOplus", "testA", lmms), ("refcoco", "test", jxu)):
        (tmp_path / name).mkdir()
        pq.write_table(pa.Table.from_pylist([row]), tmp_path / name / f"{split}-00000-of-00001-ab12.parquet")
        assert phrases(Source(tmp_path / name, split=split, images=str(photo.parent))) == [("man", XYXY), ("he", XYXY)]
    assert "RefCOCO+ testA has 2" in caplog.text and "RefCOCO testA has 2" in caplog.text


def test_vizwiz_prefers_the_challenges_masks(write, picture, tmp_path):
    entry = {"question": "What?", "width": 100, "height": 80}
    labels = {"answers": ["tin", "can", "can"], "answer_grounding": SQUARE}
    write("val_grounding.json", {"a.jpg": entry | labels, "b.jpg": entry | labels})
    test = write("test_grounding.json", {"c.jpg": entry})
    for name in ("val/a.jpg", "val/b.jpg", "test/c.jpg", "binary_masks_png/val/b.png"):
        picture(name, color="white")
    records = check_records(load_records(Source(tmp_path, split="val")), "question")
    found = [annotation(record, (100, 80)) for record in records]
    assert [(np.count_nonzero(each["mask"]), each["answer"]) for each in found] == [(100, "can"), (8000, "can")]
    assert check_records(load_records(test), "question", labelled=False)[0]["question"] == "What?"


def test_answertherapy_takes_the_first_answers_region(write, picture):
    picture(f"train2014/{NAME}")
    entry = {"image_id": "9", "question": "What?", "answers": ["a", "b"], "grounding_labels": [SQUARE, SQUARE[:3]]}
    [record] = check_records(load_records(write("VQA_val.json", [entry])), "question")
    assert (record["answers"], record["polygons"]) == (["a", "b"], [[-1, 0, 10, 0, 10, 10, -1, 10]])


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("formats/flickr30k_entities", "text"),
        ("formats/toloka.csv", "question"),
        ("formats/answertherapy.json", "question"),
        ("formats/vizwiz_test_grounding.json", "question"),
        ("coco_instances.json", "text"),
    ],
)
def test_real_excerpts_pass_the_checks(name, field, shared):
    records = load_records(Source(shared / "data" / name, images=str(shared / "data")))
    assert len(check_records(records, field, labelled="vizwiz" not in name, need_photos=False)) >= 5
