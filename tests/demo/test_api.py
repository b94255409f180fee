import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from PIL import Image

from hf_grounding import photos
from hf_grounding.demo.backend import Backend


def ground(client, path, text="a dog"):
    return client.predict(handle_file(path), text, api_name="/ground")


def test_the_api_has_two_endpoints(client):
    assert set(client.view_api(print_info=False, return_format="dict")["named_endpoints"]) == {"/ground", "/ask"}


def test_ground_returns_the_pipelines_prediction(client, finder, photo):
    assert ground(client, photo) == finder.predict(photo, ["a dog"])[0]


def test_ask_returns_the_pipelines_prediction_with_the_mask_as_a_png(client, asker, photo):
    result = client.predict(handle_file(photo), "What is it?", api_name="/ask")
    (expected,) = asker.predict(photo, ["What is it?"])
    with Image.open(result.pop("mask")) as mask:
        assert mask.format == "PNG"
        assert np.array_equal(mask, expected.pop("mask"))
    assert result == expected


def noise(seed, shape=(60, 90, 3), dtype=np.uint8):
    return Image.fromarray(np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype=dtype))


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return {"exif": exif}


UPLOADS = {
    **{f"turned{orientation}.jpg": (noise(0), turned(orientation)) for orientation in range(1, 9)},
    "phone.HEIC": (noise(1), {"format": "HEIF", "exif": turned(6)["exif"].tobytes()}),
    "deep.png": (noise(2, (60, 90), np.uint16), {}),
    "deep.tiff": (noise(2, (60, 90), np.uint16), {}),
    "clear.png": (noise(3, (60, 90, 4)), {}),
    "palette.gif": (noise(4).convert("P"), {"save_all": True, "append_images": [noise(5)], "transparency": 0}),
    "print.jpg": (noise(6).convert("CMYK"), {}),
    "café au lait.WEBP": (noise(7), {}),
    "really a png.svg": (noise(8), {"format": "PNG"}),
    "named.preview.jpg": (noise(9), {}),
    "dot.png": (noise(10, (1, 1, 3)), {}),
    "strip.png": (noise(11, (10, 4000, 3)), {}),
}


def test_an_upload_gives_the_same_pixels_and_result_as_its_path(client, finder, tmp_path, monkeypatch):
    seen, predict = [], Backend.predict
    monkeypatch.setattr(Backend, "predict", lambda *args: seen.append(args[2]) or predict(*args))
    for name, (image, options) in UPLOADS.items():
        image.save(tmp_path / name, **options)
        assert ground(client, tmp_path / name) == finder.predict(tmp_path / name, ["a dog"])[0], name
        assert np.array_equal(seen[-1], photos.load_photo(tmp_path / name)), name


@pytest.mark.parametrize("keep", [0, 20, 3000])
def test_a_cut_file_is_named_without_the_servers_folders(client, tmp_path, keep):
    noise(0).save(tmp_path / "holiday.jpg", quality=95)
    os.truncate(tmp_path / "holiday.jpg", keep)
    with pytest.raises(AppError, match=r"holiday\.jpg") as error:
        ground(client, tmp_path / "holiday.jpg")
    assert "hf-grounding-demo" not in str(error.value)


def test_too_many_pixels_are_refused(client, tmp_path):
    side = int(photos.MAX_PIXELS**0.5) + 1
    Image.new("1", (side, side)).save(tmp_path / "huge.png")
    with pytest.raises(AppError, match=r"huge\.png.*pixels"):
        ground(client, tmp_path / "huge.png")


def test_missing_input_is_named(client, photo):
    with pytest.raises(AppError, match="Add a photo"):
        client.predict(None, "a dog", api_name="/ground")
    for text in ("", " \n", 7):
        with pytest.raises(AppError, match="Type what to find"):
            ground(client, photo, text)


def test_eight_clients_at_once_each_get_their_own_result(connect, url, finder, asker, tmp_path):
    jobs = []
    for index in range(8):
        path = tmp_path / str(index) / "photo.png"  # the same name for all
        path.parent.mkdir()
        noise(index, (50 + 9 * index, 120 - 7 * index, 3)).save(path)
        jobs.append((connect(url), path, "a dog " * (index + 1)))

    def work(job):
        client, path, text = job
        return [client.predict(handle_file(path), text, api_name=name) for name in ("/ground", "/ask", "/ground")]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, jobs))
    assert len({tuple(found["box"]) for found, _, _ in results}) == 8
    for (_, path, text), (found, answered, again) in zip(jobs, results, strict=True):
        (expected,) = asker.predict(path, [text])
        assert found == again == finder.predict(path, [text])[0]
        assert np.array_equal(Image.open(answered.pop("mask")), expected.pop("mask"))
        assert answered == expected


def test_memory_is_flat_over_200_requests(client, tmp_path):
    def memory_after(requests):
        for index in requests:
            Image.new("RGB", (800, 600), (index % 256, index // 256, 0)).save(
                tmp_path / "photo.jpg", comment=str(index)
            )
            ground(client, tmp_path / "photo.jpg", f"thing {index}")
        gc.collect()
        return psutil.Process().memory_info().rss / 2**20

    before = memory_after(range(20))
    growth = memory_after(range(20, 220)) - before
    print(f"memory: {before:.0f} MB, then {growth:+.1f} MB")
    assert growth < 40  # keeping the decoded photos would take 366 MB
