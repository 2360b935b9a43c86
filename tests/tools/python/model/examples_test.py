import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[4] / "examples"


@pytest.fixture
def last_line_of(monkeypatch, capsys):
    """Runs an example in this process, which has already paid for importing torch and transformers."""

    def run(name, *args, status=0, start="PASS  Every difference"):
        monkeypatch.setattr(sys, "argv", [name, *args])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        printed = capsys.readouterr().out
        assert stop.value.code == status, printed
        assert printed.startswith(start)
        return printed.splitlines()[-1]

    return run


def test_flex_against_sdpa(last_line_of):
    assert last_line_of("flex_vs_sdpa.py", "--layers", "3").startswith("Is it rounding? Yes.")


def test_dynamic_mask(last_line_of):
    assert "bias" in last_line_of("dynamic_mask.py", status=1, start="FAIL")


def test_training_drift_tells_rounding_from_a_wrong_backward_pass(last_line_of):
    last_line_of("training_drift.py", "--steps", "2", start="FAIL  Training is biased or breaks with wrong_backward.")


def test_flash_against_eager(last_line_of, distilgpt2):
    answer = last_line_of("flash_vs_eager.py", "--model", distilgpt2)
    assert answer.startswith("Is the difference in the logits expected? Yes")


def test_greedy_divergence(last_line_of, distilgpt2):
    answer = last_line_of("greedy_divergence.py", "--model", distilgpt2, "--steps", "3")
    assert answer.startswith(("Why does greedy text differ? It is a near tie, which", "Does greedy text differ? No"))
