name: attnparity gate
description: Judges an attention kernel on cases that are built to break it, and writes the job's summary.

inputs:
  function:
    description: A Python function to gate, as module:name. The module is imported from the workspace.
  plugin:
    description: A shared library to gate, in place of a function.
  suite:
    description: quick (the default), full or a JSON file.
  device:
    description: Where the kernel runs. host:sm80 runs Triton and CUDA kernels with no GPU.
  baseline:
    description: A file of earlier errors, which the kernel must not exceed.
  search:
    description: How many random cases to add.
  case:
    description: Only the cases that match these patterns, which spaces or lines separate.
  require_all:
    description: If true, a case or a gradient that the kernel does not support fails the gate.
  convention:
    description: The library whose signature the function has, such as flash_attn.
  layout:
    description: The function's axes, if they are not its convention's.
  alignment:
    description: The diagonal of its causal masks, top-left or bottom-right, likewise.
  profile:
    description: Where the function may round.

outputs:
  verdict:
    description: pass, fail or inconclusive. Only a pass lets the step succeed.
    value: ${{ steps.gate.outputs.verdict }}
  reports:
    description: A folder with gate.json, gate.html, gate.xml (JUnit) and gate.md.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - id: wheel
      name: Look for this version of attnparity
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        installed=$(python -I -c 'import attnparity; print(attnparity.__version__)' 2>/dev/null) || installed=none
        grep -qF "project(attnparity VERSION $installed " CMakeLists.txt && exit
        python -c 'import sys; sys.exit(sys.version_info < (3, 12) and "attnparity: the action needs Python 3.12 or later")'
        sources=$(find . -name '.*' ! -name . -prune -o -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "key=attnparity-${sources%% *}" >> "$GITHUB_OUTPUT"
    - id: cache
      if: steps.wheel.outputs.key
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/attnparity-wheel
        key: ${{ steps.wheel.outputs.key }}
    - name: Build the wheel
      if: steps.wheel.outputs.key && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/dev" wheel
        cp -rT "$GITHUB_ACTION_PATH/dist" "$RUNNER_TEMP/attnparity-wheel"
    # Saved at once: actions/cache would save nothing in a job whose gate fails.
    - if: steps.wheel.outputs.key && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/attnparity-wheel
        key: ${{ steps.wheel.outputs.key }}
    - name: Install it
      if: steps.wheel.outputs.key
      shell: bash
      run: python -m pip install "$RUNNER_TEMP"/attnparity-wheel/*.whl
    - name: Install what a function's gate needs
      if: inputs.function
      shell: bash
      env:
        EXTRA: ${{ inputs.device == 'host:sm80' && 'emulate' || 'gate' }}
      run: python -m pip install --quiet "attnparity[$EXTRA]"
    - id: gate
      name: Gate the kernel
      shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: python "$GITHUB_ACTION_PATH/tools/action/gate_step.py"
