import json

import attnparity as ap
import pytest
import torch


@pytest.fixture(scope="module")
def report():
    q, k, v = torch.randn(3, 1, 2, 6, 8, generator=torch.Generator().manual_seed(0))
    return ap.check(torch.nn.functional.scaled_dot_product_attention(q, k, v), q, k, v)


@pytest.mark.parametrize("extension", [".json", ".html", ".xml", ".md"])
def test_save_follows_links_and_replaces_only_a_report(report, tmp_path, extension):
    link, file = tmp_path / f"link{extension}", tmp_path / "file"
    link.symlink_to("file")
    report.save(link)
    report.save(link)
    assert link.is_symlink()
    annotated = file.read_text() + "My notes.\n"
    file.write_text(annotated)
    with pytest.raises(ValueError, match="will not replace"):
        report.save(link)
    assert file.read_text() == annotated


def test_save_replaces_a_report_that_python_wrote(report, tmp_path):
    (tmp_path / "report.json").write_text(json.dumps(report.to_dict(), sort_keys=True))
    report.save(tmp_path / "report.json")
    assert (tmp_path / "report.json").read_text().startswith('{\n  "format"')
