"""Write a built-in checkpoint to a folder, where the Auto classes find it by name."""

import argparse
import filecmp
import shutil
from pathlib import Path

from ..files import atomic_path
from ..models.builtin import BUILTIN, refuse_builtin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", choices=BUILTIN, help=" or ".join(BUILTIN))
    parser.add_argument("folder", metavar="FOLDER", type=Path, nargs="?", help="default: ./NAME")


def run(args: argparse.Namespace) -> int:
    folder = args.folder or Path(args.name)
    files = [file for file in BUILTIN[args.name].iterdir() if file.is_file()]
    present = [file for file in files if (folder / file.name).exists()]
    if others := [file.name for file in present if not filecmp.cmp(file, folder / file.name, shallow=False)]:
        raise FileExistsError(f"{folder} already has another {others[0]}. Choose another folder.")
    for file in set(files) - set(present):
        refuse_builtin(folder)
        with atomic_path(folder / file.name) as temporary:
            shutil.copyfile(file, temporary)
    print(f"{args.name} is in {folder.absolute()}")
    return 0
