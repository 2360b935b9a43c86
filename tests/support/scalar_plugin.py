"""A plugin in plain C, for attention in fp32 on one channel, and a suite that it takes."""

import json
import subprocess
from pathlib import Path

INCLUDE = Path(__file__).parents[2] / "backends/plugin/include"

SOURCE = r"""
#include <attnparity/plugin.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

static ap_status forward(const ap_call* call, ap_message* message) {
  const float *q = call->q.data, *k = call->k.data, *v = call->v.data;
  float* out = call->out.data;
  const int64_t rows = call->q.shape[2], keys = call->k.shape[2];
  if (keys > KEYS) return AP_UNSUPPORTED;
  for (int64_t i = 0; i < rows; ++i) {
    double sum = 0, weighted = 0;
    for (int64_t j = 0; j < keys; ++j) sum += exp(q[i] * k[j]), weighted += exp(q[i] * k[j]) * v[j];
    out[i] = weighted / sum;
  }
  if (rows == 2) BUG;
  return AP_OK;
}
static const ap_backend first = {sizeof first, AP_HOST, NAME, AP_CAN_FP32, forward};
static const ap_backend second = {sizeof second, SECOND, SECOND_CAN, forward};
static const ap_backend* const backends[] = {&first, &second};
static const ap_plugin plugin = {AP_ABI_VERSION, sizeof plugin, COUNT, backends};
const ap_plugin* attnparity_plugin(void) { return &plugin; }
"""


def build_plugin(library, name="mine", bug="", keys=9, count=1, second='AP_HOST, NAME "2"', second_can="AP_CAN_FP32"):
    """Writes `library`, and beside it suite.json, whose cases are "1 keys", "2 keys" and "3 keys".

    Each of its `count` kernels takes calls of up to `keys` keys, and runs the C statement `bug` after one of 2.
    """
    macros = {"NAME": f'"{name}"', "BUG": bug, "KEYS": keys, "COUNT": count, "SECOND": second, "SECOND_CAN": second_can}
    flags = ["-shared", "-fPIC", f"-I{INCLUDE}", *(f"-D{macro}={value}" for macro, value in macros.items())]
    subprocess.run(["cc", *flags, "-xc", "-", "-lm", "-o", library], input=SOURCE, text=True, check=True)
    cases = [{"name": f"{length} keys", "seq_len": length} for length in (1, 2, 3)]
    suite = {"defaults": {"dtype": "fp32", "heads": 1, "head_dim": 1}, "cases": cases}
    (library.parent / "suite.json").write_text(json.dumps(suite))
