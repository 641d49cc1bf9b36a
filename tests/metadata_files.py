"""Writers of small images and metadata files, for the tests of readers and exports."""

import json
import zlib
from pathlib import Path

import numpy as np
import openpyxl
from click.testing import CliRunner
from PIL import Image

from wildnb.cli.main import cli


def write_images(*paths, **save_options):
    "Write a different 96 x 64 noise image to each of `paths`."
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(zlib.crc32(str(path).encode()))
        Image.fromarray(rng.integers(0, 256, (64, 96, 3), np.uint8)).save(path, **save_options)


def write_lines(path, *lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def write_json(path, document):
    return write_lines(path, json.dumps(document))


def create_workbook(**worksheets):
    "Return a workbook with a worksheet of rows for each keyword."
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in worksheets.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    return workbook


def invoke_command(*arguments):
    "Run a command in this process, and return its output. A `UserError` propagates."
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
