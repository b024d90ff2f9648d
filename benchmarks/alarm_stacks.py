"""Zigbee, Thread and TSCH as they ship, beside the bare standard, tuned rivals and a plan.

    python benchmarks/alarm_stacks.py

Each site has one 802.15.4 receiver in each gateway, and every sensor reports every 15 minutes.
The last column leaves the stacks without the application's retries.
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
        given = {"sensors": sensors, "walls": walls, "policy": reports}
        full, alone = (
            motewise.simulate_plant(
                schemes=schemes, mac={"application_retries": retries}, **given
            ).summary.set_index("scheme")
            for schemes, retries in (
                ("zigbee,thread,csma,tsch,tdma,planned", True),
                ("zigbee,thread,csma,tsch", False),
            )
        )
        table = full[COLUMNS].assign(stack_alone=alone["lost_with_all_awake"])
        print(f"The built-in {name}\n{table.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
