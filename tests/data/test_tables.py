"""Users' own tables, as programs and spreadsheets write them."""

import csv
import gzip
import io
import json
import os
import pickle
import random
import tracemalloc

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from hf_grounding.data import FEATURES, Source, check_records, load_records, records_from

ROW = {"image": "photos/a.jpg", "text": "café sign", "box": [10.5, 20, 50, 60]}
LINE = json.dumps(ROW, ensure_ascii=False)
HEAD = "image,text,x0,y0,x1,y1\n"
SHEET = HEAD + "photos/a.jpg,café sign,10.5,20,50,60\n"
SAME = {
    "plain.jsonl": LINE,
    "windows.JSONL": "\ufeff\r\n" + LINE.replace("/", "\\\\") + "\r\n\r\n",
    "zipped.jsonl.gz": gzip.compress(LINE.encode()),
    "list.json": f"[\n{LINE}\n]",
    "strings.jsonl": [{"Image": "photos/a.jpg", "Phrase": " café\u00a0sign ", "Box": ["10.5", "20", "50", "60"]}],
    "pipeline.jsonl": [ROW | {"box": {"xmin": 10.5, "ymin": 20, "xmax": 50, "ymax": 60}}],
    "plain.csv": SHEET,
    "zipped.csv.gz": gzip.compress(SHEET.encode()),
    "excel.csv": "\ufeff" + SHEET.replace("\n", "\r\n").replace("/", "\\") + ",,,,,\r\n",
    "mac.csv": SHEET.replace("\n", "\r"),
    "german.csv": "sep=;\n" + SHEET.replace(",", ";").replace("10.5", "10,5"),
    "tabs.tsv": SHEET.replace(",", "\t"),
    "title.csv": "Photos, labelled in May,,,,\n\n" + SHEET + "\n" + HEAD,
    "photo_title.csv": "Photo,labels of March\nBy,me\nPhoto,description,,,,\n\n" + SHEET,
    "headers.csv": SHEET.replace(HEAD, "File Name, TEXT ,X Min,Y Min,X Max,Y Max\n"),
    "from_one.csv": SHEET.replace(HEAD, "image,text,x1,y1,x2,y2\n"),
    "sizes.csv": ",image,text,x,y,width,height\n0,photos/a.jpg,café sign,10.5,20,39.5,40\n",
    "centres.csv": "image,text,cx,cy,w,h\nphotos/a.jpg,café sign,30.25,40,39.5,40\n",
    "both.csv": "image,text,x0,y0,x1,y1,width,height\nphotos/a.jpg,café sign,10.5,20,50,60,39.5,40\n",
    "cell.csv": 'image,text,box\nphotos/a.jpg,café sign,"[10.5, 20, 50, 60]"\n',
    "german_cell.csv": 'image;text;box\nphotos/a.jpg;café sign;"10,5; 20; 50; 60"\n',
}


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_gives_the_same_record(name, write, picture):
    photo = picture("photos/a.jpg")
    [record] = check_records(load_records(write(name, SAME[name])), "text")
    assert (record["image"]["path"], record["text"], record["box"]) == (str(photo), ROW["text"], ROW["box"])
    assert list(record) == list(FEATURES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", SHEET.encode("cp1252"), "a.csv is not UTF-8"),
        ("a.jsonl", LINE.encode("utf-16"), "a.jsonl is not UTF-8"),
        ("a.jsonl.gz", gzip.compress(LINE.encode())[:-9], "cut short"),
        ("a.jsonl", "\n", "has no rows"),
        ("a.jsonl", f"[\n{LINE}\n]", "one JSON list"),
        ("a.csv", "a.jpg,dog,1,2,3,4", "no header with the column 'image'"),
        ("a.csv", SHEET + 'a.jpg,"dog,1,2,3,4\na.jpg,cat,1,2,3,4', "row 3: a quote"),
        ("a.csv", "image,text,Text\na.jpg,dog,cat", "may be in 'text' or 'Text'"),
        ("a.csv", "image,text,text\na.jpg,dog,cat", "may be in 'text' or 'text'"),
        ("a.csv", "image,phrase,caption\na.jpg,dog,cat", "may be in 'phrase' or 'caption'"),
        ("a.jsonl", [{"image": "a.jpg", "text": "dog", "bbox": [1, 2, 3, 4]}], "--box-format"),
        ("a.csv", "image,question,answer,x_left,y_top,x_right,y_bottom\na.jpg,Why?,so,1,2,3,4", "'x_left'.*--columns"),
        ("a.csv", "image,question,answer,boxX,boxY,boxW,boxH\na.jpg,Why?,so,1,2,3,4", "no region is read"),
        ("a.xlsx", b"PK", "CSV UTF-8"),
        ("a.parquet", b"PAR1", "as Parquet"),
        ("a.json", {"annotations": []}, "not laid out as expected"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, content, message, write):
    with pytest.raises(ValueError, match=message):
        load_records(write(name, content))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.jpg,dog, left,1,2,3,4", "more cells than the header"),
        ('a.jpg,dog,1,2,"1,234",4', "may be a thousand or more, or a decimal"),
        ("a.jpg,dog,1,2,#REF!,4", "'#REF!' is not a number"),
        ("a.jpg,dog,1,2", "'' is not a number"),
        ("a.jpg, ,1,2,3,4", "the text is blank"),
        (",dog,1,2,3,4", "the image is blank"),
        ("https://example.invalid/a.jpg,dog,1,2,3,4", "--images"),
    ],
)
def test_a_bad_row_keeps_its_place_and_its_spreadsheet_number(line, message, write):
    path = write("a.csv", f'Title\n{HEAD}a.jpg,"two\nlines",1,2,3,4\n\n{line}\na.jpg,cat,1,2,3,4')
    before, bad, after = load_records(path)
    assert (before["text"], after["text"], bad["origin"]) == ("two lines", "cat", f"{path}, row 5")
    assert message in bad["error"]


@pytest.mark.parametrize("line", ["{", "[1]", "[" * 100_000, '{"image": 1, "text": "a"}', LINE.replace("é", "\\ud800")])
def test_a_bad_json_line_spoils_no_other(line, write):
    records = load_records(write("a.jsonl", f"{LINE}\n{line}\n{LINE}"))
    assert [record["error"] is None for record in records] == [True, False, True]


def test_thousands_marks_are_read_where_they_are_certain(write):
    [record] = load_records(write("a.csv", "image;text;x0;y0;x1;y1\na.jpg;dog;1,234;0.125;1.234,5;1 080"))
    assert record["box"] == [1.234, 0.125, 1234.5, 1080]


def test_answers_stay_text(write):
    cells = ["NA", "None", "2", "007", "null", "[laughs]", '"[""a"", ""b""]"']
    records = load_records(write("a.csv", "image,question,answer\n" + "".join(f"a.jpg,Why?,{c}\n" for c in cells)))
    assert list(records["answers"]) == [[cell] for cell in cells[:-1]] + [["a", "b"]]


def test_a_null_box_is_absent_but_a_blank_one_is_unlabelled(write):
    rows = [ROW | {"box": None}, {"image": "a.jpg", "text": "dog"}, {"image": "a.jpg", "question": "Why?", "box": None}]
    assert list(load_records(write("a.jsonl", rows))["absent"]) == [True, False, False]
    assert list(load_records(write("a.csv", HEAD + "a.jpg,dog,null,,,\na.jpg,dog,,,,"))["absent"]) == [True, False]


@pytest.mark.parametrize(
    ("box", "box_format", "box_units"),
    [
        ([10, 20, 40, 40], "xywh", None),
        ([0.3, 0.5, 0.4, 0.5], "cxcywh", "fractions"),
        ([10, 25, 50, 75], "xyxy", "percent"),
        ([100, 250, 500, 750], "xyxy", "thousandths"),
    ],
)
def test_columns_and_conventions_can_be_given(box, box_format, box_units, write, picture):
    picture("elsewhere/a.jpg")
    path = write("a.csv", "shot,words,text,a,b,c,d\nC:\\Users\\me\\a.jpg,dog,other," + ",".join(map(str, box)))
    columns = {"image": "Shot", "text": "words", "box": "a,b,c,d"}
    options = {"images": str(path.parent / "elsewhere"), "box_format": box_format, "box_units": box_units}
    [record] = check_records(load_records(Source(path, columns=columns, **options)), "text")
    assert (record["text"], record["box"]) == ("dog", pytest.approx([10, 20, 50, 60]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"box": "where"}}, "no column 'where'"),
        ({"columns": {"label": "text"}}, "not for label"),
        ({"split": "train"}, "has no split 'train'"),
        ({"box_format": "coco"}, "box_format must be one of"),
        ({"weight": 0}, "positive"),
    ],
)
def test_an_option_that_does_not_fit_is_not_ignored(options, message, write):
    with pytest.raises(ValueError, match=message):
        load_records(Source(write("a.jsonl", LINE), **options))


def test_two_addresses_never_become_one_photo(tmp_path):
    rows = [ROW | {"image": f"https://example.invalid/{folder}/a.jpg?size=1"} for folder in "xy"]
    first, second = records_from(rows, images=str(tmp_path))
    assert first["image"]["path"] == str(tmp_path / "a.jpg")
    assert "would both be" in second["error"]


def test_a_mistyped_path_is_not_taken_for_a_hub_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        load_records("data/train.jsonl")


def test_a_changed_file_is_read_afresh(write):
    path = write("a.jsonl", LINE)
    before, status = load_records(path), path.stat()
    write("a.jsonl", LINE.replace("sign", "door"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (before[0]["text"], load_records(path)[0]["text"]) == ("café sign", "café door")


def test_memory_does_not_grow_with_the_rows():
    def peak(count):
        rows = ({"image": bytes(100_000), "text": "dog"} for _ in range(count))
        held = pa.total_allocated_bytes()
        tracemalloc.start()
        records = records_from(rows)
        python = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(records) == count
        return python + pa.total_allocated_bytes() - held

    assert peak(1600) < 1.2 * peak(400)


def test_records_can_go_to_a_spawned_worker():
    records = records_from([ROW])
    assert pickle.loads(pickle.dumps(records))[0] == records[0]


@pytest.fixture
def with_pixels():
    features = {"image": datasets.Image(), "text": datasets.ClassLabel(names=["cat", "dog"])}
    features["box"] = datasets.List(datasets.Value("float32"))
    table = {"image": [Image.new("RGB", (30, 20))] * 2, "text": [1, 0], "box": [[1, 2, 13, 14], None]}
    return datasets.Dataset.from_dict(table, datasets.Features(features))


@pytest.mark.parametrize("layout", ["parquet", "shards", "saved", "hub"])
def test_arrow_tables_keep_their_photos_and_their_splits(layout, with_pixels, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    folder = tmp_path / "set"
    splits = {"test": with_pixels.select([1]), "validation": with_pixels}
    if layout == "saved":
        datasets.DatasetDict(splits).save_to_disk(folder)
    else:
        for name, rows in splits.items():
            rows.to_parquet(folder / f"data/{name}-00000-of-00001.parquet")
    source = Source(folder, format="hub" if layout == "hub" else None, split="val")
    if layout == "parquet":
        source = folder / "data/validation-00000-of-00001.parquet"
    else:
        with pytest.raises(ValueError, match=r"needs a split .* test, validation"):
            load_records(Source(folder, format=source.format))
    records = check_records(load_records(source), "text")
    found = [(record["text"], record["box"], record["absent"]) for record in records]
    assert found == [("dog", [1, 2, 13, 14], False), ("cat", None, True)]
    assert Image.open(io.BytesIO(records[0]["image"]["bytes"])).size == (30, 20)


@pytest.mark.parametrize("name", ["a.csv", "train.csv", "a.jsonl", "a.json", "a.parquet", "saved", "shards"])
def test_a_split_column_is_obeyed(name, write, tmp_path):
    rows = [{"image": "a.jpg", "text": split, "Split": split} for split in ("train", "test", "validation", "Train")]
    path, table = tmp_path / name, datasets.Dataset.from_list(rows)
    if name == "saved":
        table.save_to_disk(path)
    elif "json" in name:
        write(name, rows)
    elif "csv" in name:
        table.to_csv(path)
    else:
        table.to_parquet(path / "test-00000-of-00001.parquet" if name == "shards" else path)
    for split, texts in (("train", ["train", "Train"]), ("val", ["validation"])):
        assert list(load_records(Source(path, split=split))["text"]) == texts
    for split, message in ((None, "needs a split"), ("testA", "has no split 'testA'")):
        with pytest.raises(ValueError, match=f"{message}.*test, train, validation"):
            load_records(Source(path, split=split))


def test_a_split_column_may_be_renamed_uniform_or_blank():
    rows = [ROW | {"fold": fold} for fold in (0, 1, "")]
    assert list(records_from(rows, columns={"split": "fold"}, split="0")["error"]) == [None, "the split is blank"]
    assert len(records_from([ROW | {"split": "test"}] * 2)) == 2


def test_an_unread_region_is_mentioned_and_other_columns_are_not(caplog):
    row = {"image": "a.jpg", "question": "Why?", "answer": "so", "width": 9, "height": 9, "topic": 1, "copyright": 1}
    records_from([row])
    assert not caplog.text
    assert records_from([row | {"gt_box": [1, 2, 3, 4]}])[0]["answers"] == ["so"]
    assert "no region is read from 'gt_box'" in caplog.text


@pytest.mark.parametrize("stray", ["model.pth", "model_val.pth", "state.json"])
def test_a_stray_file_does_not_hide_a_folders_table(stray, write):
    write(stray, "")
    assert load_records(write("metadata.csv", SHEET).parent)[0]["box"] == ROW["box"]


@pytest.mark.parametrize("box", [{"box": None}, dict.fromkeys(["x0", "y0", "x1", "y1"])])
def test_an_arrow_table_of_null_boxes_is_not_taken_for_absent_things(box, tmp_path):
    path, row = tmp_path / "a.parquet", {"image": "a.jpg", "text": "dog"} | box
    pq.write_table(pa.Table.from_pylist([row]), path)
    with pytest.raises(ValueError, match="every box is null"):
        load_records(path)
    assert load_records(Source(path, labels=False))[0]["text"] == "dog"
    pq.write_table(pa.Table.from_pylist([row | {"absent": True}]), path)
    assert load_records(path)[0]["absent"]


def test_an_image_folder_keeps_test_a_and_test_b_apart(write, picture, tmp_path):
    for split in ("testA", "testB"):
        photo = picture(f"{split}/a.jpg")
        write(f"{split}/metadata.jsonl", [{"file_name": "a.jpg", "text": split}])
    [record] = load_records(Source(tmp_path, split="testB"))
    assert (record["text"], record["image"]["path"]) == ("testB", str(photo))


@pytest.mark.parametrize("seed", range(8))
def test_random_rows_survive_every_table_format(seed, write, tmp_path):
    rng = random.Random(seed)
    words = ["NA", "2", '"big"', "a,b", "c;d", "né", "犬", "🐕", "=1+1", "it's", "\\", "image", "|", "#"]
    rows = [
        {
            "image": f"{rng.choice(['é', 'a  b', 'x,y'])}/{index}.JPG",
            "text": " ".join(rng.choices(words, k=rng.randint(1, 4))),
            "box": [round(rng.uniform(0, 10 ** rng.randint(0, 4)), rng.randint(0, 4)) for _ in range(4)],
        }
        for index in range(40)
    ]
    delimiter, sheet = ",;\t"[seed % 3], io.StringIO()
    writer = csv.writer(sheet, delimiter=delimiter, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    writer.writerow(HEAD.strip().split(","))
    for row in rows:
        numbers = [str(value).replace(".", "," if delimiter == ";" else ".") for value in row["box"]]
        writer.writerow([row["image"], row["text"], *numbers])
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    expected = [(str(tmp_path / row["image"]), row["text"], row["box"]) for row in rows]
    for path in (write("a.csv", sheet.getvalue()), write("a.jsonl", rows), tmp_path / "a.parquet"):
        assert [(r["image"]["path"], r["text"], r["box"]) for r in load_records(path)] == expected


def test_no_value_in_any_field_crashes_the_reader_or_the_check(picture):
    rng = random.Random(0)
    atoms = [None, True, -1, 3, 10**400, 1e308, float("nan"), "", "a", "[", "1 2 3 4", "\0", "\ud800", "http://[", b"x"]

    def junk(depth=0):
        kind = rng.randrange(1 if depth > 2 else 4)
        if kind < 2:
            return rng.choice(atoms)
        if kind == 2:
            return [junk(depth + 1) for _ in range(rng.choice([0, 1, 2, 4, 6]))]
        return {key: junk(depth + 1) for key in rng.sample(["x", "y", "path", "bytes", "answer", "xmin"], 2)}

    good = {"image": picture(), "text": "dog", "question": "Why?", "width": 100, "height": 80}
    fields = [*good, "box", "absent", "answers", "polygons", "mask"]
    records = records_from(good | {rng.choice(fields): junk()} for _ in range(3000))
    for field in ("text", "question"):
        with pytest.raises(ValueError, match="rows cannot be used"):
            check_records(records, field)
