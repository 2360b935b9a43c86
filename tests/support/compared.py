"""Reads a report of whole runs."""


def answer(report, words):
    """To the question that has `words` in it."""
    return next(each["answer"] for each in report.to_dict()["findings"] if words in each["question"])


def blamed(report):
    return {r["backend"] for r in report.to_dict()["results"] if r["verdict"] in ("fail", "crashed")}


def first(report):
    """The layer and tensor of the first difference, or None. It takes a report or its JSON."""
    found = (report if isinstance(report, dict) else report.to_dict())["first_difference"]
    return found and (found["layer"], found["tensor"])


def covers(report):
    """The verdict, and what it leaves out."""
    return report.verdict, report.to_dict()["covers"].partition("Not judged: ")[2]
