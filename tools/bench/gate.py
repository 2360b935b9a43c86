"""Times the default gate on our flash kernel, as CI runs it on a machine without a GPU."""

import subprocess
import time

MOST_SECONDS = 30


def main() -> bool:
    start = time.perf_counter()
    process = subprocess.run(
        ["attnparity", "gate", "--backends=flash", "--device=host", "--threads=2"], capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    print(f"{process.stdout}gate quick on flash: {seconds:.1f} s on 2 threads (at most {MOST_SECONDS})")
    return process.returncode == 0 and seconds < MOST_SECONDS
