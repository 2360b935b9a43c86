"""What a report says of each file must not grow with the number of files."""

import json
from xml.etree import ElementTree

import numpy as np
from safetensors.numpy import save_file

ONE_KEY = {name: np.full((1, 1, 1, 8), 0.3, np.float32) for name in ("q", "k", "v")}


def test_a_command_that_names_many_files_is_given_once(attnparity, tmp_path):
    names = [f"a-dump-with-a-rather-long-name-{number}.safetensors" for number in range(60)]
    for name in names:
        save_file(ONE_KEY | {"out": 2 * ONE_KEY["v"]}, tmp_path / name)

    def reports(files):
        assert attnparity("check", *files, "--junit=r.xml", "--markdown=r.md", cwd=tmp_path).returncode == 1
        return [(tmp_path / name).read_text() for name in ("r.xml", "r.md")]

    assert [text.count(" ".join(names[:3])) for text in reports(names[:3])] == [3, 4]
    junit, markdown = reports(names)
    assert junit.count(" ".join(names)) == markdown.count(" ".join(names)) == 1
    suite = ElementTree.fromstring(junit).find("testsuite")
    assert suite.get("failures") == "60"
    assert " ".join(names) in suite.find("properties/property[@name='replay']").get("value")


def test_many_outputs_are_each_judged_and_compared_only_with_the_first(attnparity, tmp_path):
    def report(count):
        outs = {f"out.{number:02}": ONE_KEY["v"] * (2 if number == count - 1 else 1) for number in range(count)}
        save_file(ONE_KEY | outs, tmp_path / "dump.safetensors")
        return json.loads(attnparity("check", tmp_path / "dump.safetensors", "--json=-").stdout)

    assert len(report(64)["pairs"]) == 64 * 63 // 2
    many = report(65)
    assert [(pair["a"], pair["b"]) for pair in many["pairs"]] == [("00", f"{number:02}") for number in range(1, 65)]
    assert [result["backend"] for result in many["results"] if result["verdict"] == "fail"] == ["64"]
    assert any("only with the first" in note for note in many["notes"])
