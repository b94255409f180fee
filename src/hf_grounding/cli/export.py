"""Write a checkpoint as ONNX or OpenVINO models."""

import argparse

from ..export import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a built-in name, a folder or a Hub id")
    parser.add_argument("folder", metavar="FOLDER", help="a new or empty folder")
    parser.add_argument("--format", choices=["onnx", "openvino"], default="onnx", help="default: onnx")


def run(args: argparse.Namespace) -> int:
    for file in export(args.checkpoint, args.folder, args.format):
        print(f"Wrote {file}")
    return 0
