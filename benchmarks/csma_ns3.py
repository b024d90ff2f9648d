"""Our CSMA/CA beside ns-3's, on the same bursts: agreement, and processor time.

    python benchmarks/csma_ns3.py [BURSTS]

It needs g++, and Debian's libns3-dev, libgsl-dev and libsqlite3-dev. Start-up is left out of
both times. Ours plays ten times as many bursts, the first of which are ns-3's.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import pandas as pd

peer = runpy.run_path(str(Path(__file__).parents[1] / "tests/plant/ns3/peer.py"))
PERCENTILES = (50, 95, 99)


def main(bursts: int = 1000) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        program = peer["build"](folder)
        for hidden in (False, True):
            for devices in (2, 5, 10, 20, 40):
                scene = peer["Scene"](devices, hidden)
                count = bursts * max(1, 40 // devices)
                theirs, ours = scene.theirs(program, count), scene.ours(10 * count)
                row = {"devices": devices, "hidden": hidden}
                for name, result in (("ns3", theirs), ("ours", ours)):
                    firsts = "/".join(f"{ms:.1f}" for ms in result.first_ms(PERCENTILES))
                    row |= {f"{name}_delivered": result.delivered, f"{name}_first_ms": firsts}
                    row[f"{name}_us"] = 1e6 * result.seconds
                rows.append(row | {"times_as_fast": theirs.seconds / ours.seconds})
    print(f"First messages at percentiles {PERCENTILES}; microseconds for each burst.")
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
