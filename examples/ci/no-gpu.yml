# A GitHub Actions workflow: copy it to .github/workflows/, and change the lines marked "yours".
# It gates a Triton kernel and a CUDA kernel on runners without a GPU, by running their PTX on the CPU.
name: GPU kernels without a GPU
on: [pull_request]

permissions:
  contents: read

env:
  ATTNPARITY: third_party/attnparity  # Yours: a checkout of attnparity, such as a submodule.

jobs:
  triton:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {submodules: true}
      - run: $ATTNPARITY/dev build
      - run: $ATTNPARITY/dev pip install triton==3.9.0
      # Triton compiles only the kernels that have changed.
      - uses: actions/cache@v4
        with:
          path: ~/.triton/cache
          key: triton-${{ github.sha }}
          restore-keys: triton-
      - run: $ATTNPARITY/dev python $ATTNPARITY/examples/triton_kernel.py  # Yours: ap.gate(fn, device="host:sm80").

  nvcc:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {submodules: true}
      - run: $ATTNPARITY/dev build  # Its environment has an nvcc.
      # Yours: a plugin that holds PTX for compute_80, and is linked with -cudart shared.
      - run: |
          $ATTNPARITY/dev nvcc -shared -Xcompiler -fPIC -cudart shared -gencode arch=compute_80,code=compute_80 -lineinfo \
            -I $ATTNPARITY/backends/plugin/include $ATTNPARITY/examples/nvcc_plugin/attention.cu -o libmy_attention.so
      - run: $ATTNPARITY/dev attnparity gate --plugin libmy_attention.so --device host:sm80 --markdown gate.md
      - if: ${{ !cancelled() }}
        run: cat gate.md >> "$GITHUB_STEP_SUMMARY"
