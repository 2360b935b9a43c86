import html
import json
import re
import shutil
import subprocess

import attnparity as ap
import pytest

HOSTILE = '</title></style><img src=x onerror="document.title=1">&amp;\x1b'

# Shows the report alone in a frame, then puts it beside elements of its own under rude styles, as a notebook does.
NOTEBOOK = """<!DOCTYPE html><meta charset="utf-8">
<style>
  #cell { color: red; letter-spacing: 3px; }
  .output p, .output td, .output h2, .output .key { color: red; margin: 40px; font-size: 30px; }
  .output text, .output rect { fill: red; }
</style>
<div id="own"><h1>a</h1><p class="faint bad">b</p><table><tr><td>c</td></tr></table><svg><text>d</text></svg></div>
<div id="cell" class="output" style="width: 1000px"></div>
<iframe style="width: 1000px; height: 20000px; border: 0"></iframe>
<output></output>
<script>
  const page = PAGE;
  const properties = ["color", "background-color", "fill", "font-size", "letter-spacing", "padding", "display"];
  const styles = nodes => [...nodes].map(e => properties.map(p => getComputedStyle(e).getPropertyValue(p)).join());
  const own = () => styles(document.querySelectorAll("html, body, #own *"));
  const frame = document.querySelector("iframe");
  frame.onload = () => {
    const alone = frame.contentDocument;
    const before = own();
    document.querySelector("#cell").innerHTML = page;
    const [plain, inside] = [alone, document].map(d => styles(d.querySelectorAll(".attnparity *")));
    for (const details of alone.querySelectorAll("details")) details.open = true;
    const sticksOut = text => {
      const [a, b] = [text, text.closest("svg")].map(e => e.getBoundingClientRect());
      return a.left < b.left - 4 || a.right > b.right + 4 || a.bottom > b.bottom + 4;
    };
    const root = getComputedStyle(alone.querySelector(".attnparity"));
    document.querySelector("output").textContent = JSON.stringify({
      leaked_out: own().filter((style, i) => style != before[i]),
      leaked_in: inside.filter((style, i) => style != plain[i]).slice(0, 3),
      active: alone.querySelectorAll("script, img, link, iframe, [src], [href]").length,
      too_wide: alone.documentElement.scrollWidth > 1000,
      cut_labels: [...alone.querySelectorAll("figure > svg text")].filter(sticksOut).map(e => e.textContent),
      drawn: [...alone.querySelectorAll("figure > svg")].map(svg => svg.getBBox().width),
      heading: alone.querySelector("h1").textContent,
      text: alone.body.textContent,
      colours: [root.backgroundColor, root.color].map(colour => Number(colour.match(/\\d+/)[0])),
    });
  };
  frame.srcdoc = page;
</script>"""


@pytest.fixture(scope="module")
def saved(attnparity, tmp_path_factory):
    """A failing stack, as r.json and r.html."""
    folder = tmp_path_factory.mktemp("html")
    stack = ("flex-vs-sdpa", "--set", "layers=2", "--set", "seq_len=40", "--backends", "flash,faulty:wrong-scale")
    process = attnparity("run", *stack, "--json", "r.json", "--html", "r.html", cwd=folder)
    assert process.returncode == 1, process.stderr
    return folder


def in_chromium(page, folder, scheme):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    notebook = folder / "notebook.html"
    notebook.write_text(NOTEBOOK.replace("PAGE", json.dumps(page).replace("<", "\\u003c")))
    options = [
        "--headless",
        "--no-sandbox",  # The sandbox does not start as root, which containers run as.
        "--disable-gpu",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder / 'profile'}",
        f"--blink-settings=preferredColorScheme={['dark', 'light'].index(scheme)}",
    ]
    command = [chromium, *options, "--dump-dom", notebook.as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    return json.loads(html.unescape(re.search("<output>(.*?)</output>", document, re.DOTALL)[1]))


def test_saved_json_and_python_give_the_same_page(attnparity, saved, tmp_path):
    page = (saved / "r.html").read_text()
    assert attnparity("report", saved / "r.json", "--html", tmp_path / "again.html").returncode == 1
    report = ap.Report.from_json((saved / "r.json").read_text())
    report.save(tmp_path / "python.html")
    assert page == (tmp_path / "again.html").read_text() == (tmp_path / "python.html").read_text()
    assert page.partition("<body>")[2].partition("</body>")[0] in report._repr_html_()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_chromium_shows_it_alone_and_in_a_notebook(attnparity, saved, tmp_path, scheme):
    report = json.loads((saved / "r.json").read_text())
    report["provenance"]["title"] = report["results"][0]["tensor"] = HOSTILE
    report["amplifications"][0]["curves"][0].update(backend=HOSTILE, rel_l2=[0, None, 1])
    (tmp_path / "edited.json").write_text(json.dumps(report))
    assert attnparity("report", tmp_path / "edited.json", "--html", tmp_path / "r.html").returncode == 1
    seen = in_chromium((tmp_path / "r.html").read_text(), tmp_path, scheme)
    assert "fail" in seen["heading"] and "faulty:wrong-scale" in seen["heading"]
    assert HOSTILE.replace("\x1b", "\\x1b") in seen["text"] and seen["active"] == 0
    assert seen["leaked_out"] == seen["leaked_in"] == seen["cut_labels"] == [] and not seen["too_wide"]
    assert len(seen["drawn"]) > 10 and min(seen["drawn"]) > 400
    background, ink = seen["colours"]
    assert (background - ink if scheme == "light" else ink - background) > 150
