"""Make davi-base's training data: templated questions whose evidence is a COCO mask or a labelled box.

DATA holds `coco_instances.json`, `objects.jsonl.gz` (per photo, boxes with a "label" and a "score"), and the phrase
records `phrases/train_flickr.jsonl.gz` and `phrases/train_flickr_span.jsonl.gz`. One photo in 20 is held out.
"""

import argparse
import gzip
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from PIL import Image

TEMPLATES = yaml.safe_load(Path(__file__).with_name("templates.yaml").read_text(encoding="utf-8"))
QUESTIONS_PER_PHOTO = 8
COLOURS = re.compile(r"\b(red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y) (?=\w+$)")
ACTION = re.compile(r" (?:is |are )?(\w+ing(?: (?:on|in|with|at|over))?) ")

Thing = dict[str, Any]  # "label" or "text", "box", and perhaps "polygons"
Question = tuple[str, list[Thing]]


def area(box: list[float]) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def inside(thing: Thing, other: Thing) -> float:
    """Return how much of a thing's box lies in another's."""
    one, two = thing["box"], other["box"]
    return area([*map(max, one[:2], two[:2]), *map(min, one[2:], two[2:])]) / area(one)


def about_objects(things: list[Thing], size: tuple[int, int], rng: random.Random) -> Iterator[Question]:
    by_label = defaultdict(list)
    for thing in things:
        by_label[thing["label"]].append(thing)
    for label, group in by_label.items():
        if len(group) == 1:
            kind = "person" if label == "person" else "animal" if label in TEMPLATES["animals"] else "thing"
            yield from ((template.format(label), group) for template in rng.sample(TEMPLATES[kind], 2))
        elif len(group) <= 5:
            templates = TEMPLATES["people" if label == "person" else "several"]
            yield rng.choice(templates).format(TEMPLATES["plurals"].get(label, f"{label}s")), group
    touching = [thing for thing in things if any(inside(thing, person) > 0.1 for person in by_label["person"])]
    for kind, candidates in (("described", things), ("with_person", touching)):
        for question, labels in TEMPLATES[kind].items():
            if len(fitting := [thing for thing in candidates if thing["label"] in labels]) == 1:
                yield question, fitting
    for label in TEMPLATES["surfaces"]:
        if len(by_label[label]) == 1:
            above = [thing for thing in things if thing["label"] != label and inside(thing, by_label[label][0]) > 0.8]
            if len(above) == 1:
                yield f"What is on the {label}?", above
    largest = max(things, key=lambda thing: area(thing["box"]))
    if area(largest["box"]) > 0.3 * size[0] * size[1] and largest["label"] not in ("person", "dining table"):
        yield rng.choice(TEMPLATES["main"]), [largest]
    if rng.random() < 0.15:
        width, height = size
        yield rng.choice(TEMPLATES["scene"]), [{"polygons": [[0, 0, width, 0, width, height, 0, height]]}]


def about_phrases(phrases: list[Thing], spans: list[Thing], rng: random.Random) -> Iterator[Question]:
    named = {phrase["text"].lower(): phrase for phrase in phrases}
    for span in spans:  # "a dog chasing a ball" asks for the ball, and for the dog
        parts = ACTION.split(span["text"].lower(), maxsplit=1)
        if len(parts) == 3 and parts[2] in named:
            subject, action, target = parts
            yield f"What is {re.sub('^an? ', 'the ', subject)} {action}?", [named[target]]
            yield f"Who is {action} {target}?", [span]
    for question, words in TEMPLATES["described_phrases"].items():
        fitting = {tuple(phrase["box"]): phrase for text, phrase in named.items() if text.split()[-1] in words}
        if len(fitting) == 1:
            yield question, list(fitting.values())
    for text, phrase in rng.sample(sorted(named.items()), min(len(named), 4)):
        template = "What color is the {}?" if COLOURS.search(text) else rng.choice(TEMPLATES["thing"][2:5])
        yield template.format(text.split()[-1]), [phrase]


def to_records(photo: Path, questions: Iterator[Question], rng: random.Random) -> list[dict[str, Any]]:
    records = []
    for question, things in dict(questions).items():
        if all("polygons" in thing for thing in things):
            records.append({"question": question, "polygons": [part for thing in things for part in thing["polygons"]]})
        elif len(things) == 1:
            records.append({"question": question, "box": things[0]["box"]})
    return [{"image": str(photo)} | record for record in rng.sample(records, min(len(records), QUESTIONS_PER_PHOTO))]


def read_rows(path: Path) -> dict[Path, list[dict[str, Any]]]:
    by_photo = defaultdict(list)
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            by_photo[(path.parent / row["image"]).resolve()].append(row)
    return by_photo


def read_things(data: Path) -> dict[Path, list[Thing]]:
    """Return each photo's objects: COCO's polygons, and sure detections of the classes that have none there."""
    coco = json.loads((data / "coco_instances.json").read_text(encoding="utf-8"))
    labels = {category["id"]: category["name"] for category in coco["categories"]}
    photos = {image["id"]: (data / image["file_name"]).resolve() for image in coco["images"]}
    things = defaultdict(list)
    for each in coco["annotations"]:
        x, y, width, height = each["bbox"]
        thing = {"label": labels[each["category_id"]], "box": [x, y, x + width, y + height]}
        things[photos[each["image_id"]]].append(thing | {"polygons": each["segmentation"]})
    for photo, (row,) in read_rows(data / "objects.jsonl.gz").items():
        known = {thing["label"] for thing in things[photo]}
        things[photo] += [each for each in row["objects"] if each["label"] not in known and each["score"] >= 0.9]
    return {photo: kept for photo, found in things.items() if (kept := [t for t in found if area(t["box"]) >= 36])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("output", type=Path, metavar="OUTPUT", help="the folder for the four JSONL files")
    parser.add_argument("--photos", type=int, nargs=3, default=[1300, 700, 700], help="with masks, boxes, captions")
    args, rng = parser.parse_args(), random.Random(0)

    kinds: dict[str, list[list[dict[str, Any]]]] = {"masks": [], "boxes": [], "captions": []}
    for photo, things in read_things(args.data).items():
        with Image.open(photo) as image:
            records = to_records(photo, about_objects(things, image.size, rng), rng)
        kinds["masks" if any("polygons" in thing for thing in things) else "boxes"].append(records)
    spans = read_rows(args.data / "phrases/train_flickr_span.jsonl.gz")
    for photo, phrases in read_rows(args.data / "phrases/train_flickr.jsonl.gz").items():
        kinds["captions"].append(to_records(photo, about_phrases(phrases, spans[photo], rng), rng))

    files = defaultdict(list)
    for (kind, photos), count in zip(kinds.items(), args.photos, strict=True):
        rng.shuffle(photos)
        # Encoding a photo is the cost of training, so those with the most questions, or the most masks, go first.
        photos.sort(key=lambda records: -min(sum(kind != "masks" or "polygons" in each for each in records), 6))
        for number, records in enumerate(photos[:count]):
            files[kind if number % 20 else "held_out"] += records
    args.output.mkdir(parents=True, exist_ok=True)
    for name, records in files.items():
        (args.output / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records), "utf-8")
        print(f"{name}: {len(records)} questions on {len({each['image'] for each in records})} photos")


if __name__ == "__main__":
    main()
