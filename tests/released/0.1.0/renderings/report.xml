<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="causal: bf16 1x2x40x16" tests="3" failures="2" errors="0" skipped="0">
  <testsuite name="faulty:mask-off-by-one" tests="2" failures="2" errors="0" skipped="0">
    <testcase classname="faulty:mask-off-by-one" name="causal out">
      <failure type="fail" message="An element is off by 490 times what rounding could explain.">An element is off by 490 times what rounding could explain.
The case is bf16 1x2x40x16, on cpu.
The diagonal, where a row's keys end, lies 1 key too late.
Probes find the first departure in the mask. Row 0 of batch 0, head 1 sees 2 keys; the mask allows 1. It should not see key 1. Its logits, read out up to a constant: key 1 has 0.0893, not -inf.
Shrunk to bf16 1x1x1/3x8 (14 calls), which fails in the same way: batch 0, head 0, row 0, keys 0-2.
That case is saved. To call the backend on it again: attnparity run dumps/faulty-mask-off-by-one-causal-e6a320ea.safetensors --backends faulty:mask-off-by-one
Worst element [0,1,0,7]: got 0.9961, expected -0.04199 +/- 0.0021
Replay: attnparity check dumps/faulty-mask-off-by-one-causal-e6a320ea.safetensors</failure>
    </testcase>
    <testcase classname="faulty:mask-off-by-one" name="causal lse">
      <failure type="fail" message="An LSE is off by 244 times what rounding could explain.">An LSE is off by 244 times what rounding could explain.
The case is bf16 1x2x40x16, on cpu.
The diagonal, where a row's keys end, lies 1 key too late.
Worst element [0,0,0]: got 0.8297, expected -0.1504 +/- 0.004
Replay: attnparity run causal --set seq_len=40 --set heads=2 --set head_dim=16 --backends faulty:mask-off-by-one</failure>
    </testcase>
  </testsuite>
  <testsuite name="mask audit" tests="1" failures="0" errors="0" skipped="0">
    <testcase classname="mask audit" name="causal mask"/>
  </testsuite>
</testsuites>
