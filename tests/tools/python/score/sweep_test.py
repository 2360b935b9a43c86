"""Random score programs, each computed by an honest kernel: none may fail."""

import collections
import os
import random

import attnparity as ap
import torch

PROGRAMS = int(os.environ.get("ATTNPARITY_SWEEP_SCORE_PROGRAMS", "60"))
FIRST_SEED = int(os.environ.get("ATTNPARITY_SWEEP_FIRST_SEED", "0"))
NAMES = (
    "abs atan clamp cos erf exp exp2 expm1 floor log log1p maximum minimum relu round rsqrt sigmoid sin sqrt tanh where"
)

# {s} is a score, {t} a real that does not depend on it, {c} a constant and {p} a condition.
SCORES = (
    "{s} + {t}", "{s} - {t}", "{t} + {s}", "{s} * {c}", "{s} / {c}", "{s} * (1 + 0.25 * tanh({t}))",
    "{c} * tanh({s} / {c})", "log(1 + exp(clamp({s}, -20, 10)))", "{s} * sigmoid({s})", "abs({s})", "relu({s})",
    "0.5 * {s} * (1 + erf({s} * 0.7071))", "sqrt(1 + {s} ** 2)", "{s} * rsqrt(4 + {s} ** 2)", "{s} + sin({s})",
    "2 * atan({s})", "log1p(abs({s}))", "expm1(clamp({s}, -9, 1))", "clamp({s}, -{c}, {c})", "maximum({s}, {t})",
    "minimum({s}, {t})", "where({p}, {s}, {s})", "where({p}, {s}, -inf)", "where({p}, {s}, -10000.0)",
    "where({s} > {t}, {s}, {s} - 1)", "where(score > -{c}, {s}, -inf)", "floor({s} * 2) / 2 + 0.25 * score",
    "{s} / (1 + abs({t}))", "round({s}) + 0.5 * score",
)  # fmt: skip
TERMS = (
    "table[h, q_idx - kv_idx]", "table[b, kv_idx % 7]", "table[h, 0] * (kv_idx - q_idx) / 64",
    "exp2(-(h + 1) * {c}) * (kv_idx - q_idx)", "cos((q_idx - kv_idx) * {c})", "log(1 + abs(q_idx - kv_idx))",
    "table[0, q_idx] * table[1, kv_idx]", "(q_idx % 3) / {c}", "{t} * {c}", "{t} + {t}", "where({p}, {t}, 0.0)",
)  # fmt: skip
CONDITIONS = ("(q_idx + kv_idx) % 3 > 0", "abs(q_idx - kv_idx) < 20", "kv_idx <= q_idx + h", "table[b, kv_idx] > -0.5")


def expand(generator, form, depth):
    """Only the outermost form may hide keys: most functions make NaN of -inf."""

    def inner(kind):
        if kind == "c":
            return str(generator.choice([0.3, 0.5, 0.7, 1.5, 2, 3, 5]))
        if kind == "s" and (depth == 0 or generator.random() < 0.3):
            return "score"
        forms = {"s": SCORES, "t": TERMS, "p": CONDITIONS}[kind]
        forms = [x for x in forms if "inf" not in x and "10000" not in x and (depth > 0 or "{t}" not in x)]
        return f"({expand(generator, generator.choice(forms), max(depth - 1, 0))})"

    pieces = form.split("{")
    return pieces[0] + "".join(inner(piece[0]) + piece[2:] for piece in pieces[1:])


def judge(seed, attend, draw):
    generator = random.Random(seed)
    source = expand(generator, generator.choice(SCORES), generator.randint(0, 2))
    dtype = generator.choice([torch.bfloat16, torch.float16, torch.float32])
    style = generator.choice(["fused", "fused", "exact", "eager"])
    q_len = generator.choice([1, 17, 70, 130])
    kv_len = generator.choice([q_len + 1, 65, 140])
    q, k, v, dout = draw(dtype, (2, 2, q_len, generator.choice([16, 64])), seed, kv_len=kv_len)
    table = torch.randn(2, 160, generator=torch.Generator().manual_seed(seed))
    table = table.to(generator.choice([torch.float32, dtype]))
    table.requires_grad_(table.dtype == torch.float32)  # Autograd would sum a 16-bit one's gradient in 16 bits.
    scope = {name: getattr(torch, name) for name in NAMES.split()} | {"table": table, "inf": torch.inf}
    mod = eval(f"lambda score, b, h, q_idx, kv_idx: {source}", scope)
    options = {"is_causal": generator.random() < 0.5, "scale": generator.choice([None, 0.4])}
    if generator.random() < 0.2:
        options["attn_mask"] = torch.randn(q_len, kv_len, generator=torch.Generator().manual_seed(seed)).to(dtype)
    out = attend(q, k, v, mod, style=style, **options)
    inputs = [q, k, v] + [table] * table.requires_grad
    grads = dict(zip(inputs, torch.autograd.grad(out, inputs, dout, allow_unused=True), strict=True))
    stated = {"score_mod": mod} if seed % 2 else {"score_mod": source, "score_tensors": {"table": table}}
    return source, ap.check(out, q, k, v, profile=style, dout=dout, grads=grads, **stated, **options)


def test_no_honest_kernel_fails_on_a_random_score_program(attend, draw):
    verdicts, failures = collections.Counter(), []
    for seed in range(FIRST_SEED, FIRST_SEED + PROGRAMS):
        source, report = judge(seed, attend, draw)
        results = report.to_dict()["results"]
        verdicts.update(result["verdict"] for result in results)
        failures += [
            f"seed {seed}: {x['tensor']} of {x['problem']}, {x['profile']}, {source}: {x['reason']}"
            for x in results
            if x["verdict"] == "fail"
        ]
    print(f"{PROGRAMS} score programs; results: {dict(verdicts)}")
    assert not failures, "\n".join(failures)
    assert verdicts["pass"] > 0.9 * verdicts.total()
