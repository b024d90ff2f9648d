"""The usual names of the columns that Motewise looks for."""

import re
import unicodedata
from functools import lru_cache

from motewise._runtime.limits import MAX_DEVICES

_THINGS = "sensor device node mote station tag point site logger probe asset entity"
_IDS = " ".join(
    f"{thing}{part}"
    for part in ("id", "", "name", "no", "number", "code")
    for thing in _THINGS.split()
)
_NAMES = {
    "id": f"id {_IDS} varname tagpath deveui series name label code identifier serial serialnumber",
    "tag": "tag tagname alarmtag tagid tagpath source displaypath alarmid alarm alarmname "
    f"alarmcode msgnumber varname {_IDS} name code id",
    "x": "x xpos posx xposition positionx xcoord coordx xcoordinate easting east utmx",
    "y": "y ypos posy yposition positiony ycoord coordy ycoordinate northing north utmy",
    "z": "z zpos posz zposition positionz zcoord coordz zcoordinate",
    "lon": "lon longitude lng long gpslon gpslongitude decimallongitude langengrad longitud",
    "lat": "lat latitude gpslat gpslatitude decimallatitude breitengrad latitud",
    "time": "timestring time timestamp datetime dateandtime eventtime alarmtime activetime timeon "
    "starttime tstamp tmstamp ts utc localtime unixtime epoch recordedat receivedat createdat zeit "
    "zeitstempel uhrzeit heure horodatage hora fechahora",
    "date": "date eventdate alarmdate datum fecha day month year",
    "clock": "timeofday clock hour",
    "value": "value varvalue reading measurement measuredvalue val floatvalue wert messwert "
    "valeur valor",
    "quality": "validity quality qualitycode dataintegrity good isgood valid isvalid statuscode "
    "dataquality opcquality qualityflag qualitydetail qualitat qc qcflag questionable "
    "bad isbad invalid status flag",
    "quantity": "quantity variable parameter metric measure field property",
    "unit": "unit units unitofmeasurement unitsabbreviation engunits engineeringunits uom einheit",
    "bookkeeping": "record recordid recno recnum recnbr entryid row rowid index idx no nr seq "
    "sequence counter fcnt battery batt battv battvmin battvavg batterylevel batteryvoltage vbat "
    "rssi snr lqi linkquality ptemp ptempc latitude longitude elevation",
    "floor": "floor storey story floorno floornumber level etage stockwerk geschoss",
    "zone": "zone",
    "state": "eventtype stateafter eventstate transition event alarmstate state",
    "slot": "slot timeslot",
    "spreading_factor": "spreadingfactor sf",
    "delay_ms": "delay delayms",
    "channel": "channel chan ch",
    "weight": "weight",
    "radius": "radius",
    "source": "source src from sender transmitter tx sourceid",
    "target": "target dst to destination dest receiver rx targetid",
    "rssi": "rssi meanrssi rssidbm rss dbm",
    "pdr": "pdr prr deliveryratio",
    "x1": "x1 xstart startx",
    "y1": "y1 ystart starty",
    "x2": "x2 xend endx",
    "y2": "y2 yend endy",
    "loss_db": "lossdb loss attenuation attenuationdb",
}
ROLES = {role: names.split() for role, names in _NAMES.items()}
"""The names for each role, likeliest first, in lower case and without punctuation."""

METRES = {"m": 1.0, "km": 1000.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254, "yd": 0.9144}
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_SPELT = {
    "m": "metre metres meter meters",
    "km": "kilometres kilometers",
    "cm": "centimetres centimeters",
    "mm": "millimetres millimeters",
    "ft": "foot feet",
    "in": "inch inches",
    "yd": "yards",
    "s": "sec seconds",
    "min": "minutes",
    "h": "hours",
    "d": "days",
    "deg": "° dd degree degrees wgs84",
    "utc": "gmt",
}
_SPELLINGS = {word: symbol for symbol, words in _SPELT.items() for word in words.split()}
UNITS = {*METRES, *SECONDS, "deg", "utc"}
_BRACKETED = re.compile(r"(.+?)\s*[(\[\uff08](.*)[)\]\uff09]")
_SUFFIXED = re.compile(r"(.+?)(?:[ _/]+(?:in )?)([^ _/]+)")


def unit_symbol(text: str) -> str:
    """A unit's symbol, however it is spelt."""
    word = text.strip("()[] ").lower()
    return _SPELLINGS.get(word, word)


def split_unit(name: str) -> tuple[str, str]:
    """A column's name without its unit, and the unit: `x (ft)` and `x_ft` give `x`, `ft`."""
    if found := _BRACKETED.fullmatch(name):
        return found[1], unit_symbol(found[2])
    if (found := _SUFFIXED.fullmatch(name)) and unit_symbol(found[2]) in UNITS:
        return found[1], unit_symbol(found[2])
    return name, ""


@lru_cache(maxsize=2 * MAX_DEVICES)
def plain_name(name: str) -> str:
    """A column's name as `ROLES` spells it."""
    letters = unicodedata.normalize("NFKD", split_unit(name.strip())[0])
    return "".join(filter(str.isalnum, letters)).casefold()
