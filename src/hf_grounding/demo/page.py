"""The page: one photo, and beside it a tab for each thing to do with it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gradio as gr

from ..photos import SAMPLES
from . import reports
from .actions import Actions, hidden
from .backend import ASK, FIND, Backend
from .uploads import KEEP_SECONDS, Uploads

# For each bundled photo, the text of each tab.
EXAMPLES = {
    "astronaut": {
        "find": "short brown hair\nan orange suit\nthe flag",
        "answer": "What color is her suit?",
        "look": "short brown hair",
    },
    "coffee": {"find": "the cup\na spoon\na dog", "answer": "What is in the cup?", "look": "a spoon"},
    "cat": {"find": "the cat\na bicycle", "answer": "What animal is this?", "look": "the cat"},
}
CLEANING = (30, KEEP_SECONDS)  # how often to look for old files, and how old they may get

_HEADING = "# Visual grounding\nAdd a photo, or pick an example. Then point at things in it with words."
_NOTES = (
    f"The models know English, and can be wrong. Photos are deleted {KEEP_SECONDS // 60} minutes after their last use."
)
_LIVE_REGION = '<div role="status" aria-live="polite">${value}</div>'
_SUBMIT_OPEN_TAB = "() => [...document.querySelectorAll('button.primary')].find((each) => each.offsetParent).click()"
# Without preprocessing, a handler gets the uploaded file itself.
_EVENT: dict[str, Any] = {
    "preprocess": False,
    "api_visibility": "private",
    "trigger_mode": "always_last",
}


class _Tab(NamedTuple):
    name: str  # also that of its method in `Actions`
    task: str
    title: str
    button: str
    label: str
    hint: str


_TABS = [
    _Tab("find", FIND, "Find", "Find", "What to find, one phrase per line",
         "Each phrase gets a box. On a keyboard, Shift+Enter starts a new line."),
    _Tab("answer", ASK, "Ask", "Ask", "A question about the photo",
         "You get an answer, and the part of the photo that shows it."),
    _Tab("look", FIND, "How it looked", "Show", "One phrase",
         "See what the model attends to on its way from a phrase to a box."),
]  # fmt: skip


def build_page(backend: Backend, uploads: Uploads) -> gr.Blocks:
    """Lay out the tabs and the API of the tasks that the backend has models for."""
    actions = Actions(backend, uploads)
    with gr.Blocks(title="Visual grounding", analytics_enabled=False, delete_cache=CLEANING) as page:
        gr.Markdown(_HEADING, elem_id="heading")
        with gr.Row():
            with gr.Column(scale=2, min_width=280):
                webcam = gr.WebcamOptions(mirror=False)  # a mirror would swap left and right, and garble print
                photo = gr.Image(
                    label="Photo", height=280, buttons=[], alt_text="Your photo", webcam_options=webcam, elem_id="photo"
                )
                with gr.Row(elem_id="examples"):
                    examples = {name: _example_button(name) for name in EXAMPLES}
            with gr.Column(scale=3, min_width=280), gr.Tabs():
                panes = [_Pane(tab, getattr(actions, tab.name), photo) for tab in _TABS if tab.task in backend.models]
        gr.Markdown(_NOTES, elem_id="notes")
        _connect_photo(photo, examples, panes, uploads)
        for task, endpoint in ((FIND, actions.ground), (ASK, actions.ask)):
            if task in backend.models:
                gr.api(endpoint, api_name=endpoint.__name__, concurrency_id=task, concurrency_limit=1)
    return page


class _Pane:
    """The components of one tab. Its outputs are a report, then parts that stay hidden until there is a result."""

    def __init__(self, tab: _Tab, action: Callable[..., Any], photo: gr.Image) -> None:
        self.tab = tab
        with gr.Tab(tab.title):
            placeholder = "What is the dog holding?" if tab.task == ASK else "the dog on the left"
            lines = 10 if tab.name == "find" else 1
            self.text = gr.Textbox(
                label=tab.label, placeholder=placeholder, max_lines=lines, elem_id=f"{tab.name}-text"
            )
            button = gr.Button(tab.button, variant="primary", elem_id=f"{tab.name}-button")
            report = gr.HTML(
                reports.notice(tab.hint),
                html_template=_LIVE_REGION,
                elem_id=f"{tab.name}-report",
                elem_classes="report",
            )
            self.outputs: list[Any] = [report, *(self._stages() if tab.name == "look" else self._picture())]
        # Each model serves one request at a time, and neither waits for the other.
        self.event = gr.on(
            [self.text.submit, button.click],
            action,
            [photo, self.text],
            self.outputs,
            show_progress="minimal",  # the place in the queue
            show_progress_on=report,
            concurrency_id=tab.task,
            concurrency_limit=1,
            **_EVENT,
        )

    def blank(self) -> list[Any]:
        return [reports.notice(self.tab.hint), *hidden(len(self.outputs) - 1)]

    def _picture(self) -> list[Any]:
        picture = gr.Image(
            show_label=False,
            interactive=False,
            visible=False,
            buttons=["fullscreen"],
            alt_text="The photo, marked as the text above describes",
            elem_id=f"{self.tab.name}-picture",
            elem_classes="picture",
        )
        with gr.Row():
            return [picture, self._download("picture"), self._download("JSON")]

    def _stages(self) -> list[Any]:
        return [gr.HTML(visible=False, elem_classes=["report", "stages"]), self._download("picture")]

    def _download(self, what: str) -> gr.DownloadButton:
        return gr.DownloadButton(f"Download {what}", size="md", min_width=120, visible=False)


def _connect_photo(photo: gr.Image, examples: dict[str, gr.Button], panes: list[_Pane], uploads: Uploads) -> None:
    """A new photo ends the work on the old one and clears its results. An example also fills in the texts and runs."""
    outputs = [output for pane in panes for output in pane.outputs]
    at_once: dict[str, Any] = _EVENT | {
        "show_progress": "hidden",
        "cancels": [pane.event for pane in panes],
        "concurrency_limit": None,
    }

    def clear() -> list[Any]:
        return [update for pane in panes for update in pane.blank()]

    def check(upload: Any) -> list[Any]:
        try:
            return [(upload and uploads.preview(upload)) or gr.skip(), *[gr.skip()] * len(panes)]
        except ValueError as error:
            return [None, *[reports.notice(str(error), "problem")] * len(panes)]

    def pick(name: str) -> list[Any]:
        return [_sample(name), *(EXAMPLES[name][pane.tab.name] for pane in panes), *clear()]

    cleared = photo.input(clear, None, outputs, **at_once)
    cleared.then(check, photo, [photo, *(pane.outputs[0] for pane in panes)], show_progress="hidden", **_EVENT)
    for name, button in examples.items():
        picked = button.click(partial(pick, name), None, [photo, *(pane.text for pane in panes), *outputs], **at_once)
        picked.success(None, js=_SUBMIT_OPEN_TAB)


def _example_button(name: str) -> gr.Button:
    button = gr.Button(name.title(), icon=_sample(name), size="sm", min_width=70)
    button.keep_in_cache.add(button.move_resource_to_block_cache(_sample(name)))  # or it goes with the old uploads
    return button


def _sample(name: str) -> str:
    return str(SAMPLES / f"{name}.jpg")
