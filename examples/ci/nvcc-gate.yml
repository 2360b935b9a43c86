# A GitHub Actions workflow: copy it to .github/workflows/, and change the lines marked "yours".
# It builds a CUDA kernel with nvcc and gates its PTX, on a runner without a GPU. attention-gate.yml adds shards and a
# baseline.
name: CUDA attention gate
on: [pull_request]

permissions:
  contents: read

env:
  ATTNPARITY: third_party/attnparity  # Yours: a checkout of attnparity, such as a submodule. It brings nvcc.
  SOURCE: third_party/attnparity/examples/nvcc_plugin/attention.cu  # Yours.

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {submodules: true}
      - run: $ATTNPARITY/dev build
      - run: |
          $ATTNPARITY/dev nvcc -shared -Xcompiler -fPIC -cudart shared -gencode arch=compute_80,code=compute_80 \
            -lineinfo -I $ATTNPARITY/backends/plugin/include $SOURCE -o libmy_attention.so
      - run: $ATTNPARITY/dev attnparity gate --plugin libmy_attention.so --device host:sm80 --markdown gate.md
      - if: ${{ !cancelled() }}
        run: cat gate.md >> "$GITHUB_STEP_SUMMARY"
