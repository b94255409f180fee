"""Turns the Hub's refusals into messages that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from huggingface_hub.errors import HfHubHTTPError

LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that can write (https://huggingface.co/settings/tokens)."
_RETRY = "Run the same command again: files that have arrived are not sent twice."
_ADVICE = {
    401: f"The token was not accepted. {LOG_IN}",
    402: "The account's plan does not cover this. Free some private storage, or add --public.",
    403: "The token may not write there. Check the name before the slash, and that the token has write access to it.",
    404: "Check the name before the slash: it must be your user name or one of your organisations.",
    429: "There were too many requests. Wait a few minutes. " + _RETRY,
}
_SPACE_PLAN = "A Gradio Space on this hardware needs a paid plan. Free accounts can use ZeroGPU: --hardware zero-a10g."


@contextmanager
def explained(repo_id: str, repo_type: str) -> Iterator[None]:
    """Raise whatever goes wrong while talking to the Hub as an `OSError` of one line."""
    failed = f"Could not publish the {'Space' if repo_type == 'space' else 'model'} {repo_id}"
    try:
        yield
    except HfHubHTTPError as error:
        status = error.response.status_code
        advice = _SPACE_PLAN if (status, repo_type) == (402, "space") else _ADVICE.get(status, _RETRY * (status >= 500))
        reason = " ".join((error.server_message or error.response.reason_phrase).split())
        raise OSError(f"{failed}: the Hub answered {status} ({reason}). {advice}".strip()) from error
    except (httpx2.TransportError, ConnectionError, TimeoutError) as error:
        raise OSError(f"{failed}: the connection failed ({error}). Check the network. {_RETRY}") from error
    except RuntimeError as error:  # how the client reports a large file that broke off
        raise OSError(f"{failed}: the upload broke off ({' '.join(str(error).split())}). {_RETRY}") from error
