"""Reads a Python report."""

import re


def results(report):
    return report.to_dict()["results"]


def by_tensor(report):
    """The verdicts of one call."""
    return {result["tensor"]: result["verdict"] for result in results(report)}


def by_case_and_tensor(report):
    return {(result["case"], result["tensor"]): result["verdict"] for result in results(report)}


def notes(report):
    return " ".join(report.to_dict()["notes"])


def screen(report):
    """What it prints, on one line."""
    return " ".join(str(report).split())


def offered(report):
    """The profiles that it suggests."""
    return list(dict.fromkeys(re.findall(r'profile="([^"]+)"', screen(report))))
