"""Starts the demo with its limits in place."""

import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from ..pipelines import DEFAULT_MODELS
from .backend import Backend
from .guard import Guard
from .page import build_page
from .uploads import MAX_BYTES, Uploads

MAX_WAITING = 32


@contextmanager
def running(
    models: Mapping[str, str] = DEFAULT_MODELS, *, host: str = "127.0.0.1", port: int | None = None, **options: Any
) -> Iterator[str]:
    """Run the demo in the background and give its URL. On leaving, stop it and delete all uploads.

    Args:
        models: The checkpoint of each task. A task that is left out has no tab.
        host: The address to listen on. The default admits only this machine.
        port: The default is the first free one from 7860.
        **options: `device`, `dtype` and `gpu`, as for `Backend`.
    """
    with Uploads.temporary() as uploads:
        page = build_page(Backend(models, **options), uploads)
        page.queue(max_size=MAX_WAITING, api_open=False)
        try:
            _, url, _ = page.launch(
                server_name=host,
                server_port=port,
                app_kwargs={"middleware": [Middleware(Guard, uploads=uploads)]},
                max_file_size=MAX_BYTES,
                state_session_capacity=4 * MAX_WAITING,  # Gradio keeps a copy of the page for each session
                theme=_theme(),
                css_paths=Path(__file__).with_name("page.css"),
                js=Path(__file__).with_name("page.js").read_text(encoding="utf-8"),
                footer_links=["api"],
                share=False,
                ssr_mode=False,
                mcp_server=False,
                run_history=False,
                enable_monitoring=False,
                prevent_thread_lock=True,
                quiet=True,
            )
            yield url
        finally:
            page.close(verbose=False)


def _theme() -> gr.themes.Base:
    theme = gr.themes.Default(
        primary_hue="amber", neutral_hue="slate", radius_size="lg", font=["system-ui", "sans-serif"]
    )
    return theme.set(body_text_color_subdued="*neutral_600", body_text_color_subdued_dark="*neutral_300")


def serve(models: Mapping[str, str] = DEFAULT_MODELS, **options: Any) -> None:
    """Run the demo until the process is interrupted or told to end. It takes the arguments of `running`."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that uploads are deleted then too
    with suppress(KeyboardInterrupt), running(models, **options) as url:
        print(f"The demo is running at {url} (Ctrl+C stops it)", flush=True)
        while True:
            time.sleep(3600)
