"""What a study had to assume, and how to tell it better."""

from motewise._runtime.formatting import duration, joined, number
from motewise.sensing.quantities import UNNAMED
from motewise.study.radio import ASSUMED_ROUND
from motewise.study.running import Study


def guesses(study: Study) -> list[str]:
    """A sentence for each input that was guessed."""
    return [*_about_readings(study), *_about_alarms(study)]


def _about_readings(study: Study) -> list[str]:
    inputs, found = study.inputs, []
    bare = [name for name, frame in inputs.readings.items() if not frame.attrs.get("unit")]
    if bare:
        what = "the readings" if bare == [UNNAMED] else joined(bare)
        found.append(
            f"The file gives no unit for {what}, so those figures are in the file's own units. "
            "To show a unit, put it in the column's title, as in temperature (°C)."
        )
    if study.schedule:
        on_change = any(frame.attrs.get("on_change") for frame in inputs.readings.values())
        if not on_change and not inputs.sensors.columns.str.startswith("deadband").any():
            found.append(
                "Each row of readings is taken to be one message now. If the sensors already "
                "report on change, give their deadband in the sensors file."
            )
        if study.scenario.settings.budget is None:
            found.append("The budget is one message for every five readings (--budget).")
    if inputs.readings and not inputs.sensors.columns.str.startswith("alert_").any():
        found.append("No limits were given, so none were checked (--limits).")
    return found


def _about_alarms(study: Study) -> list[str]:
    if (radio := study.radio) is None:
        return []
    inputs, settings, found = study.inputs, study.scenario.settings, []
    measured = inputs.radio_tables["links"] is not None
    if radio.network.gateways_guessed and radio.network.radio.is_physical:
        floors = "each floor" if len(radio.network.floors) > 1 else "the site"
        where = (
            f"at {joined(radio.network.gateways.ids)}" if measured else f"in the middle of {floors}"
        )
        found.append(f"A gateway stands {where} (--gateways).")
    if not radio.network.radio.is_physical:
        found.append("The collision radio takes every device to be in range (--radio).")
    elif not measured:
        found.append("The radios are 802.15.4, and their links follow from distance (--links).")
    if study.plant is None:
        return found
    if settings.alarm.reach is None:
        found.append(f"The reach is {radio.reach:g} m, from the spacing of the sensors (--reach).")
    if inputs.hazards is None:
        found.append("An alarm is equally likely to start anywhere among the sensors (--hazards).")
    if study.schedule is None:
        found.append(f"Each sensor reports every {duration(ASSUMED_ROUND.total_seconds())}.")
    energy = settings.energy
    if "battery_mah" not in {*energy.model_fields_set, *inputs.sensors}:
        found.append(
            f"Each battery holds {number(energy.battery_mah)} mAh. The energy settings hold the "
            "other assumptions behind battery life."
        )
    return found
