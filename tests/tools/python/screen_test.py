"""What Python prints: one screen, progress, and HTML in a notebook."""

import io
import itertools
import sys
import threading
from html.parser import HTMLParser

import attnparity as ap
import pytest
import torch
from attnparity import progress
from attnparity.progress import Progress
from reported import screen
from torch.nn.functional import scaled_dot_product_attention as sdpa


@pytest.fixture
def qkv():
    return torch.randn(3, 1, 2, 24, 16, generator=torch.Generator().manual_seed(0)).bfloat16().unbind()


@pytest.fixture
def slow_clock(monkeypatch):
    """Each look at it takes 11 seconds."""
    seconds = itertools.count(0.0, 11.0)
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": staticmethod(lambda: next(seconds))}))


class Block(torch.nn.Module):
    scale = None

    def forward(self, x):
        return x + sdpa(x, x, x, is_causal=True, scale=self.scale) / 8


def deep_model():
    return torch.nn.Sequential(torch.nn.Sequential(*(Block() for _ in range(40))))


def lines_of(report):
    lines = str(report).splitlines()
    assert max(map(len, lines)) <= 100, report
    return len(lines)


def test_a_check_is_short_and_its_details_are_not(qkv):
    report = ap.check(sdpa(*qkv), *qkv)
    assert lines_of(report) <= 10
    assert "bf16, batch 1, 2 heads, 24 queries, 24 keys, head dim 16" in str(report)
    assert report.to_dict()["results"][0]["problem"] == "bf16 1x2x24x16"
    assert "Largest error" in report.details()
    with pytest.raises(AssertionError, match=r"Cause +The scale is 1, not 0\.25"):
        ap.assert_attention(sdpa(*qkv, scale=1), *qkv)


def test_deep_runs_fit_and_name_the_first_layer_that_differs(qkv):
    a, b, x = deep_model(), deep_model(), qkv[0]
    b[0][17].scale = 0.3
    assert lines_of(ap.compare(lambda: a(x), lambda: a(x))) <= 12
    report = ap.compare(lambda: a(x), lambda: b(x))
    assert lines_of(report) <= 30
    assert "layer 17 (0.17)" in str(report).splitlines()[0]
    assert "NaN" not in report.details() + report._repr_html_()


def test_a_watch_of_many_failures_fits_and_names_their_layers(qkv):
    model = deep_model()

    def wrong(q, k, v):
        return sdpa(q, k, v, scale=1)

    for block in model[0]:
        block.forward = lambda x: x + wrong(x, x, x) / 8
    with ap.watch(model, functions=[wrong]) as watched:
        model(qkv[0])
    assert watched.report.verdict == "fail"
    assert lines_of(watched.report) <= 30
    assert "The call is made by 0.0." in screen(watched.report)
    assert "layer 39 (0.39)" in watched.report._repr_html_()


def test_quick_work_shows_no_progress(qkv, capsys):
    ap.check(sdpa(*qkv), *qkv)
    with ap.watch():
        sdpa(*qkv)
    assert capsys.readouterr() == ("", "")


@pytest.mark.usefixtures("slow_clock")
def test_long_work_shows_progress_on_standard_error(qkv, capsys):
    ap.tolerance(*qkv)
    assert " done, " in capsys.readouterr().err
    with ap.watch():
        sdpa(*qkv)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("attnparity: 11 s: judging call 1\n")


@pytest.mark.usefixtures("slow_clock")
def test_one_long_call_of_the_core_shows_progress(capsys):
    q = torch.randn(1, 8, 2048, 64).bfloat16()
    ap.reference(q, q, q)
    assert "s: computing the reference" in capsys.readouterr().err


@pytest.mark.usefixtures("slow_clock")
def test_only_the_outermost_block_of_a_thread_shows(capsys):
    def elsewhere():
        with Progress() as own:
            own.update("elsewhere")

    with Progress("outer"):
        with Progress() as inner:
            inner.update("inner")
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
    Progress.tick()
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == ["outer", "elsewhere"]


@pytest.mark.usefixtures("slow_clock")
def test_progress_needs_no_standard_error(qkv, monkeypatch):
    closed = io.StringIO()
    closed.close()
    for stream in (None, closed):
        monkeypatch.setattr(sys, "stderr", stream)
        assert ap.tolerance(*qkv, try_faults=False).atol > 0


def test_a_notebook_gets_one_element_whose_styles_stay_inside(qkv):
    fields = ap.check(sdpa(*qkv), *qkv).to_dict()
    fields["provenance"]["title"] = title = "<script>$x$</script></div>"
    tags, texts = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.append((tag, dict(attrs)))

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(ap.Report.from_dict(fields)._repr_html_())
    assert tags[0] == ("div", {"class": "tex2jax_ignore mathjax_ignore"})
    assert not {"html", "head", "meta", "body", "script"} & {tag for tag, _ in tags}
    assert title in texts
    selectors = [rule.rpartition("}")[2].strip() for rule in texts[0].split("{")[:-1]]
    assert all(selector.startswith("@media") or ":is(.attnparity" in selector for selector in selectors)
