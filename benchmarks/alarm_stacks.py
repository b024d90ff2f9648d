"""Zigbee, Thread and TSCH as they ship, beside the bare standard, tuned rivals and a plan.

    python benchmarks/alarm_stacks.py

Each site has one 802.15.4 receiver in each gateway, and every sensor reports every 15 minutes.
Every frame is a secured report of 53 bytes. The last columns give the mean current of a device,
and what the stacks lose without the application's retries.
"""

import logging

import pandas as pd

import motewise

COLUMNS = ["delivered", "p99_ms", "own_delivered", "own_p99_ms", "lost_with_all_awake"]


def main() -> None:
    logging.getLogger("motewise").setLevel(logging.ERROR)
    plant, building = motewise.built_in_plant(), motewise.built_in_building()
    sites = {"plant": (plant.sensors, None), "building": (building.sensors, building.walls)}
    for name, (sensors, walls) in sites.items():
        reports = pd.DataFrame(True, plant.readings.index, sensors["id"])
        given = {"sensors": sensors, "walls": walls, "policy": reports, "radio.frame_bytes": 53}
        full, alone = (
            motewise.simulate_plant(schemes=schemes, mac={"application_retries": retries}, **given)
            for schemes, retries in (
                ("zigbee,thread,csma,tsch,tdma,planned", True),
                ("zigbee,thread,csma,tsch", False),
            )
        )
        devices = full.table("devices").set_index("scheme")
        table = full.summary.set_index("scheme")[COLUMNS].assign(
            microamps=devices.filter(like="microamps").sum(axis=1).groupby("scheme").mean(),
            stack_alone=alone.summary.set_index("scheme")["lost_with_all_awake"],
        )
        print(f"The built-in {name}\n{table.round(4).to_string()}\n")


if __name__ == "__main__":
    main()
