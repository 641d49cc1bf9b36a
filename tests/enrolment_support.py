"""Small images and spreadsheets for the tests of enrolment."""

import csv
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from wildnb import read_dataset


def write_image(path, seed, timestamp=None):
    "Write 16 x 12 pixels of noise as a JPEG file. Equal arguments give equal bytes."
    exif = Image.Exif()
    if timestamp:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = timestamp
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (12, 16, 3), np.uint8)).save(path, "JPEG", exif=exif)
    return Path(path).absolute()


def write_lines(path, *lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))
    return Path(path).absolute()


def read_rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return Path(path).absolute()


def update_rows(path, **cells):
    return write_rows(path, [row | cells for row in read_rows(path)])


def read_columns(path, *columns):
    "Return the sorted tuples of `columns` in the dataset at `path`, all of whose images must be readable."
    dataset = read_dataset(path)
    assert dataset.unreadable.empty, dataset.unreadable.to_numpy()
    return sorted(map(tuple, dataset.metadata[list(columns)].to_numpy()))
