"""The page in real Chromium."""

import io
import json
import shutil
import threading

import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect, sync_playwright

from hf_grounding import drawing
from hf_grounding.demo import backend, running
from hf_grounding.demo.backend import ASK, FIND, Backend
from hf_grounding.demo.page import EXAMPLES
from hf_grounding.photos import load_photo

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-fake-device-for-media-stream",
]
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens pages, none of which may ask another host for anything."""
    pages, foreign = [], []

    def visit(url, **options):
        page = browser.new_page(permissions=["camera", "clipboard-read", "clipboard-write"], **options)
        pages.append(page)
        page.set_default_timeout(90_000)
        page.on(
            "request", lambda request: request.url.startswith((url, "blob:", "data:")) or foreign.append(request.url)
        )
        page.goto(url)
        page.locator("#photo input[type=file]").wait_for(state="attached")
        return page

    yield visit
    for page in pages:
        page.close()
    assert foreign == []


@pytest.fixture
def page(visit, url):
    return visit(url)


def wait_for_photo(page):
    page.wait_for_function("document.querySelector('#photo .image-frame img')?.naturalWidth > 0")


def upload(page, path):
    page.locator("#photo input[type=file]").set_input_files(path)
    wait_for_photo(page)


def submit(page, tab, text):
    field = page.locator(f"#{tab}-text").locator("textarea, input")
    field.fill(text)
    field.press("Enter")
    return page.locator(f"#{tab}-report").get_by_role("status")


def download(page, what):
    with page.expect_download() as started:
        page.get_by_text(f"Download {what}").locator("visible=true").click()
    return started.value.path()


def shown(page, tab):
    """The picture that the tab displays."""
    page.wait_for_function(f"document.querySelector('#{tab}-picture img')?.naturalWidth > 0")
    return Image.open(
        io.BytesIO(page.request.get(page.locator(f"#{tab}-picture img").first.get_attribute("src")).body())
    )


@pytest.mark.parametrize("name", ["sideways.jpg", "phone.heic"])
def test_find_shows_the_boxes_on_the_upright_photo(page, finder, photo, tmp_path, name):
    exif = Image.Exif()
    exif[274] = 6
    Image.open(photo).resize((1000, 600)).save(tmp_path / name, exif=exif.tobytes())
    upload(page, tmp_path / name)
    phrases = ["a dog", "the red ball on the left"]
    expect(submit(page, "find", "\n\n".join(phrases)).locator("b")).to_have_text(phrases)

    expected = finder.predict(tmp_path / name, phrases)
    rows = json.loads(download(page, "JSON").read_text())
    assert rows == [{"text": text, **row} for text, row in zip(phrases, expected, strict=True)]
    picture = shown(page, "find")
    assert picture.size == (600, 1000)
    assert np.array_equal(picture, drawing.draw_predictions(load_photo(tmp_path / name), phrases, expected))
    assert np.array_equal(picture, Image.open(download(page, "picture")))

    page.locator("#photo").get_by_role("button", name="Remove Image").click()
    expect(page.locator("#find-picture")).to_be_hidden()


def test_ask_announces_the_answer_and_shows_the_mask(page, photo, monkeypatch):
    def answer(self, task, image, texts):
        mask = Image.new("L", image.size)
        mask.paste(255, box := (0, 0, image.width // 4, image.height // 4))
        return [{"answer": "a <i>frisbee</i>", "score": 0.81, "mask": mask, "box": list(box)}]

    upload(page, photo)
    page.get_by_role("tab", name="Ask").click()
    region = page.locator("#answer-report [aria-live=polite]").element_handle()
    expect(submit(page, "answer", "What is it?")).to_contain_text("% confident")

    monkeypatch.setattr(Backend, "predict", answer)  # random weights may well give an empty mask
    expect(submit(page, "answer", "And now?")).to_have_text(
        "a <i>frisbee</i> 81% confident. The evidence is at the top left."
    )
    assert region.evaluate("node => node.isConnected")  # a live region that is replaced is not announced
    picture = np.array(shown(page, "answer"))
    outline = (picture == ImageColor.getrgb(drawing.color(0))).all(-1)
    assert outline[len(picture) // 4 - 2, : picture.shape[1] // 5].all()
    assert not outline[len(picture) // 3 :].any()


def test_errors_are_friendly_and_markup_stays_text(page, photo, tmp_path):
    expect(submit(page, "find", "a dog")).to_have_text("Add a photo first.")
    (tmp_path / "notes.jpg").write_text("not a photo")
    page.locator("#photo input[type=file]").set_input_files(tmp_path / "notes.jpg")
    expect(page.locator("#find-report")).to_contain_text("Cannot read notes.jpg")
    upload(page, photo)
    expect(submit(page, "find", " ")).to_have_text("Type what to find first.")
    expect(submit(page, "find", "a\n" * 11)).to_contain_text("at most 10")

    phrases = [
        "<img src=x onerror='window.ran=1'>",
        "**bold** [link](x) &amp;",
        "{{7*7}} ${window.ran=1} `\\",
        "猫 🐕 [SEP]",
    ]
    report = submit(page, "find", "\n".join(phrases))
    expect(report.locator("b")).to_have_text(phrases)
    assert report.locator("img, a, strong").count() == 0
    assert page.evaluate("window.ran") is None
    expect(submit(page, "find", "word " * 600)).to_contain_text("only its start was read")


def test_examples_run_and_every_tab_fits_a_phone(visit, url, finder):
    page = visit(url, **PHONE)
    for name, texts in EXAMPLES.items():
        page.locator("#examples").get_by_role("button", name=name).click()
        expect(page.locator("#find-report b")).to_have_text(texts["find"].splitlines())
    shown(page, "find")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    field = page.locator("#find-text textarea")
    field.fill("one")
    field.press("Enter")
    expect(field).to_have_value("one\n")

    page.get_by_role("tab", name="How it looked").click()
    page.locator("#look-button").click()
    expect(page.locator(".stages img")).to_have_count(4 + finder.model.config.num_stages)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_new_photo_discards_the_work_on_the_old_one(page, monkeypatch):
    go, predict = threading.Event(), Backend.predict
    monkeypatch.setattr(Backend, "predict", lambda *args: go.wait(120) and predict(*args))
    examples, report = page.locator("#examples button"), page.locator("#find-report")
    examples.first.click()
    expect(report.locator(".busy")).to_be_visible()
    examples.last.click()
    phrases = list(EXAMPLES.values())[-1]["find"]
    expect(page.locator("#find-text textarea")).to_have_value(phrases)
    go.set()
    expect(report.locator("b")).to_have_text(phrases.splitlines())

    go.clear()
    expect(submit(page, "find", "stale").locator(".busy")).to_be_visible()
    page.locator("#photo").get_by_role("button", name="Remove Image").click()
    expect(report).to_contain_text("Each phrase gets a box")
    go.set()
    page.get_by_role("tab", name="How it looked").click()  # it shares Find's model, so this ends after the stale run
    expect(submit(page, "look", "a dog")).to_have_text("Add a photo first.")
    expect(report).to_contain_text("Each phrase gets a box")


def test_photos_come_from_the_webcam_and_the_clipboard(page):
    page.get_by_label("Capture from camera").click()
    page.get_by_text("Click to Access Webcam").click()
    page.wait_for_function("document.querySelector('#photo video')?.videoWidth > 0")
    page.get_by_label("capture photo").click()
    wait_for_photo(page)
    expect(submit(page, "find", "from the webcam").locator("b")).to_have_text("from the webcam")

    page.evaluate("""async () => {
        const canvas = new OffscreenCanvas(300, 100);
        canvas.getContext("2d").fillRect(0, 0, 150, 100);
        await navigator.clipboard.write([new ClipboardItem({"image/png": await canvas.convertToBlob()})]);
    }""")
    page.get_by_label("Paste from clipboard").click()
    page.wait_for_function("document.querySelector('#photo .image-frame img')?.naturalWidth == 300")
    expect(submit(page, "find", "pasted").locator("b")).to_have_text("pasted")
    assert shown(page, "find").size == (900, 300)


def test_loading_is_visible_and_a_failure_is_reported(visit, tiny_qmvg, photo, tmp_path, monkeypatch):
    go, load = threading.Event(), backend.load_pipeline
    monkeypatch.setattr(backend, "load_pipeline", lambda *args: go.wait(120) and load(*args))
    with running({FIND: tiny_qmvg, ASK: tmp_path}) as url:
        page = visit(url)
        upload(page, photo)
        report = submit(page, "find", "a dog")
        expect(report).to_contain_text("Loading the model")
        go.set()
        expect(report.locator("b")).to_have_text("a dog")
        page.get_by_role("tab", name="Ask").click()
        expect(submit(page, "answer", "What?")).to_contain_text("could not be loaded")
        page.close()
