"""Looking into the folders that `predict` and `measure` write."""

import csv

TABLES = {"objects.csv", "cases.csv", "doubt.csv"}


def table(file):
    return list(csv.DictReader(file.read_text(encoding="utf-8").splitlines()))


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".nestseg" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
