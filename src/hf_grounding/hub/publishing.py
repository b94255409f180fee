"""`push`: stage the folders, then upload each in one commit."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, SpaceHardware, get_token
from huggingface_hub.utils import validate_repo_id

from ..models.builtin import refuse_builtin, resolve_name
from .card import make_card
from .checkpoint import WEIGHTS, check_checkpoint, copy_checkpoint
from .errors import LOG_IN, explained
from .space import PACKAGE, write_space


@dataclass(frozen=True)
class Published:
    """Where the model and the Space went (URLs, or folders after a dry run), and what the user should know."""

    model: str
    space: str | None = None
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join([f"Model: {self.model}", *([f"Space: {self.space}"] if self.space else []), *self.notes])


def check_access(repo_id: str, token: str | None = None) -> None:
    """Refuse a malformed name or a missing token, without a request. Call it before long work that ends in `push`."""
    validate_repo_id(repo_id)
    if not (token or get_token()):
        raise OSError(f"Publishing {repo_id} needs a Hugging Face token. {LOG_IN}")


def push(
    checkpoint: str | Path,
    repo_id: str,
    *,
    private: bool = True,
    space: bool = False,
    hardware: str | None = None,
    dry_run: str | Path | None = None,
    token: str | None = None,
) -> Published:
    """Publish a checkpoint with its card, and on request a Space of the same name that runs its demo.

    Args:
        checkpoint: A checkpoint's folder, or a built-in name.
        repo_id: `owner/name`, or `name` for a repository of the token's user.
        private: Whether a new repository is private, and an existing public one is refused.
        space: Whether to publish the demo too.
        hardware: What a new Space runs on, such as `"zero-a10g"` for ZeroGPU. The Hub's default is a CPU.
        dry_run: An empty or new folder. If given, `model/` and `space/` are written there and nothing is uploaded.
        token: A token that can write. The default is that of `HF_TOKEN` or `hf auth login`.
    """
    source = Path(resolve_name(checkpoint))
    machine = _hardware(hardware, space)
    if dry_run is not None:
        return _rehearse(source, repo_id, space, Path(dry_run))
    check_access(repo_id, token)
    task = check_checkpoint(source)
    api = HfApi(token=token, library_name="hf_grounding")
    with tempfile.TemporaryDirectory() as scratch:
        stage = Path(scratch)
        copy_checkpoint(source, stage / "model", link=True)
        card = make_card(source, task, repo_id)  # a fault in the card's inputs must not leave an empty repository
        with explained(repo_id, "model"):
            model_url = api.create_repo(repo_id, private=private, exist_ok=True)
            if model_url.repo_id != repo_id:
                repo_id = model_url.repo_id
                card = make_card(source, task, repo_id)
            hidden = api.model_info(repo_id).private
            if private and hidden is False:
                raise ValueError(f"{repo_id} is public, so nothing was uploaded. Add --public, or choose a new name.")
            card.save(stage / "model" / "README.md")
            _upload(api, stage / "model", repo_id, "model", replacing=WEIGHTS)
        notes = ["The repository was private and stays so: see its settings."] if hidden and not private else []
        if not space:
            return Published(str(model_url), notes=tuple(notes))
        write_space(stage / "space", repo_id, task)
        try:
            with explained(repo_id, "space"):
                space_url = api.create_repo(
                    repo_id,
                    repo_type="space",
                    space_sdk="gradio",
                    space_hardware=machine,
                    private=private,
                    exist_ok=True,
                )
                _upload(api, stage / "space", repo_id, "space", replacing=[f"{PACKAGE.name}/*"])
        except OSError as error:
            raise OSError(f"{error} The model itself is published: {model_url}") from error
    if private or hidden:  # The user's own token can write, so it is never handed to the Space.
        notes.append(
            f"To let the Space read the private model, add a read token as the secret HF_TOKEN: {space_url}/settings"
        )
    return Published(str(model_url), str(space_url), tuple(notes))


def _upload(api: HfApi, folder: Path, repo_id: str, repo_type: str, replacing: list[str]) -> None:
    """Commit a folder, and in the same commit delete the leftovers of earlier pushes that match `replacing`."""
    api.upload_folder(
        repo_id=repo_id,
        repo_type=repo_type,
        folder_path=folder,
        delete_patterns=replacing,
        commit_message=f"Publish the {repo_type} with hf_grounding",
    )


def _rehearse(source: Path, repo_id: str, space: bool, folder: Path) -> Published:
    """Write what `push` would upload."""
    validate_repo_id(repo_id)
    refuse_builtin(folder)
    if space and "/" not in repo_id:
        raise ValueError(f"A dry run cannot look up your user name, which the Space needs: write OWNER/{repo_id}.")
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty. Give the dry run a new folder.")
    task = check_checkpoint(source)
    card = make_card(source, task, repo_id)
    copy_checkpoint(source, folder / "model", link=False)
    card.save(folder / "model" / "README.md")
    if space:
        write_space(folder / "space", repo_id, task)
    return Published(str(folder / "model"), str(folder / "space") if space else None, ("Nothing was uploaded.",))


def _hardware(name: str | None, space: bool) -> SpaceHardware | None:
    if name is None:
        return None
    if not space:
        raise ValueError(f"The hardware {name!r} is for a Space: add --space.")
    known = [hardware.value for hardware in SpaceHardware]
    if name not in known:
        raise ValueError(f"Unknown hardware {name!r}. Choose from {', '.join(known)}.")
    return SpaceHardware(name)
