# A GitHub Actions workflow: copy it to .github/workflows/, and change the lines marked "yours".
# It gates a plugin on runners without a GPU, in four shards, against a baseline in the repository.
name: attention gate
on: [pull_request]

permissions:
  contents: read

env:
  ATTNPARITY: third_party/attnparity  # Yours: a checkout of attnparity, such as a submodule.

jobs:
  gate:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with: {submodules: true}
      - run: $ATTNPARITY/dev build
      - run: make build/libmy_kernel.so  # Yours.
      # Exit codes 0, 1 and 3 are verdicts on one shard; the merged report gives the verdict on all.
      - run: |
          rm -f shard-${{ matrix.shard }}.json
          status=0
          $ATTNPARITY/dev attnparity gate full --plugin build/libmy_kernel.so --baseline attention-baseline.json \
            --shard ${{ matrix.shard }}/4 --json shard-${{ matrix.shard }}.json || status=$?
          case $status in 0 | 1 | 3) ;; *) exit $status ;; esac
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json

  verdict:
    needs: gate
    if: ${{ !cancelled() }}  # A job that is skipped would count as passed. A missing shard fails this one.
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {submodules: true}
      - run: $ATTNPARITY/dev build
      - uses: actions/download-artifact@v4
        with: {pattern: shard-*, merge-multiple: true}
      - run: $ATTNPARITY/dev attnparity report shard-*.json --junit gate.xml --markdown gate.md
      - if: ${{ !cancelled() }}
        run: cat gate.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: {name: junit, path: gate.xml}
