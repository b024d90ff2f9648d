"""JSON logs, folders, live stores and databases all give the readings that were put in."""

import base64
import gzip
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy

from motewise import InputError, ReadOptions, read_readings, read_record, read_sensors
from motewise.cli.main import main
from motewise.files import live_store
from motewise.files.database import escaped
from motewise.files.events import reading
from motewise.files.readings import read_rounds
from motewise.files.source import shown
from motewise.files.toml import read_toml
from motewise.readings.fields import read_field
from motewise.readings.uplinks import frame_counts

TIMES = pd.date_range("2025-03-03", periods=6, freq="1h", tz="UTC")
WIDE = pd.DataFrame({"hall": np.arange(6) + 20.5, "lab": 4.25 - np.arange(6)}, TIMES)
EUIS = {"hall": "00000000000000a1", "lab": "00000000000000b2"}
ROWS = [(t.isoformat(), name, WIDE.at[t, name]) for t in TIMES for name in WIDE]


def chirpstack(time, name, fields, counter=1, eui=None, application="site"):
    about = {"deviceName": name, "devEui": eui or EUIS[name], "applicationName": application}
    lora = {"bandwidth": 125000, "spreadingFactor": 9}
    return {
        "time": time, "deviceInfo": about, "fCnt": counter, "data": "AAECAwQ=", "object": fields,
        "rxInfo": [{"gatewayId": "g1", "rssi": -90, "snr": 2.5}, {"gatewayId": "g2", "rssi": -110}],
        "txInfo": {"frequency": 868100000, "modulation": {"lora": lora}}, "regionConfigId": "eu868",
    }  # fmt: skip


def chirpstack_3(time, name, fields):
    return {
        "deviceName": name, "devEUI": base64.b64encode(bytes.fromhex(EUIS[name])).decode(),
        "fCnt": 1, "data": "AAECAwQ=", "objectJSON": json.dumps(fields), "dr": 3,
        "rxInfo": [
            {"gatewayID": "g1", "rssi": -90, "loRaSNR": 2.5},
            {"gatewayID": "g2", "rssi": -110, "loRaSNR": 0, "time": time},
        ],
        "txInfo": {"frequency": 868100000},
    }  # fmt: skip


def things_stack(time, name, fields):
    rate = {"lora": {"bandwidth": 125000, "spreading_factor": 9}}
    uplink = {
        "f_cnt": 1, "frm_payload": "AAECAwQ=", "decoded_payload": fields,
        "rx_metadata": [
            {"gateway_ids": {"gateway_id": "g1"}, "rssi": -90, "snr": 2.5},
            {"gateway_ids": {"gateway_id": "g2"}, "rssi": -110},
        ],
        "settings": {"data_rate": rate, "frequency": "868100000"},
    }  # fmt: skip
    ids = {"device_id": name, "dev_eui": EUIS[name].upper()}
    return {"end_device_ids": ids, "received_at": time, "uplink_message": uplink}


def lines(documents):
    return "".join(json.dumps(one) + "\n" for one in documents)


def each(make):
    return [make(*row) for row in ROWS]


def assert_clean(readings):
    assert list(readings.index) == list(TIMES)
    np.testing.assert_allclose(readings[list(WIDE)], WIDE)
    assert readings.shape == WIDE.shape


FLAT = each(lambda t, name, v: {"time": t, "id": name, "temperature": v})
FOUR = each(lambda t, name, v: chirpstack(t, name, {"temperature": v, "battery": 3.1}))
STACK = each(lambda t, name, v: things_stack(t, name, {"TempC_SHT": str(v), "Node_type": "LHT"}))
JOIN = {"time": ROWS[0][0], "deviceInfo": FOUR[0]["deviceInfo"], "devAddr": "01"}
LOGS = {
    "flat lines": lines(FLAT),
    "with other entries": lines([{"started": True}, *FLAT, {"time": ROWS[0][0], "note": "end"}]),
    "with a clock that was not set": lines([chirpstack("1970-01-02", "lab", {"temp": 9}), *FOUR]),
    "an array": json.dumps(FLAT),
    "an indented array": json.dumps(FOUR, indent=2),
    "indented documents": "".join(json.dumps(one, indent=1) for one in FOUR),
    "an array with an entry a line": "[\n" + ",\n".join(map(json.dumps, FLAT)) + "\n]",
    "a cut-off array": json.dumps([*FOUR, FOUR[0]])[:-40],
    "a cut-off line": lines([*FOUR, FOUR[0]])[:-40],
    "a byte order mark and Windows' lines": "\ufeff" + lines(FLAT).replace("\n", "\r\n\r\n"),
    "a fence and a comment": f"```json\n// exported\n{json.dumps(FLAT, indent=1)}\n```",
    "a table with columns of JSON": pd.DataFrame(FOUR)
    .map(lambda cell: json.dumps(cell) if isinstance(cell, dict | list) else cell)
    .to_csv(index=False),
    "columns": json.dumps({"time": [t.isoformat() for t in TIMES]} | WIDE.to_dict("list")),
    "under a key": json.dumps({"count": 12, "results": FLAT}),
    "a list for each sensor": json.dumps(
        {name: [{"ts": t, "value": v} for t, one, v in ROWS if one == name] for name in WIDE}
    ),
    "nested, with versions and addresses": lines(
        each(
            lambda t, name, v: {
                "time": t, "sensor": {"id": name, "fw": "1.2.3"}, "mac": "12:ab:34:cd:56:ef",
                "data": {"temp": f"{v}"},
            }
        )
    ),
    "ChirpStack 4, twice over, with a join": lines([JOIN, *FOUR, *FOUR[::-1]]),
    "ChirpStack 3": lines(each(lambda t, name, v: chirpstack_3(t, name, {"temp": {"value": v}}))),
    "The Things Stack": lines(STACK),
    "its storage": lines({"result": one} for one in STACK),
    "its console": json.dumps([{"name": "as.up.data.forward", "data": one} for one in STACK]),
    "two servers": lines([*FOUR[::2], *STACK[1::2]]),
    "Fahrenheit from one decoder": lines(
        each(
            lambda t, name, v: chirpstack(
                t, name, {"TempC": v} if name == "hall" else {"temperature_f": v * 1.8 + 32}
            )
        )
    ),
    "Fahrenheit beside a bare temperature": lines(
        chirpstack(t, n, {"temp": v} if n == "hall" else {"TempF": v * 1.8 + 32})
        for t, n, v in ROWS
    ),
    "both scales from one decoder": lines(
        chirpstack(t, n, {"temp": v} if n == "hall" else {"TempF": v * 1.8 + 32, "TempC": v})
        for t, n, v in ROWS
    ),
    "with a counter of any name": lines(
        chirpstack(t, name, {"temp": v, "zähler": n // 2}) for n, (t, name, v) in enumerate(ROWS)
    ),
    "a list of lists": json.dumps([FLAT[::2], FLAT[1::2]]),
    "with the topic beside the values": lines(
        each(lambda t, name, v: {"time": t, "topic": name, "message": {"temperature": v}})
    ),
    "MongoDB's export": lines(
        one | {"_id": {"$oid": f"{n:024x}"}, "time": {"$date": one["time"]}}
        for n, one in enumerate(FLAT)
    ),
    "buffered": lines(
        chirpstack(
            ROWS[-1][0], name,
            {"history": [{"timestamp": t.timestamp(), "temperature": v} for t, v in own.items()]},
        )
        for name, own in WIDE.items()
    ),
    "named values": lines(
        each(lambda t, n, v: things_stack(t, n, {"data": [{"variable": "temp", "value": v}]}))
    ),
    "mosquitto_sub -F %j": lines(
        each(
            lambda t, name, v: {
                "tst": t.replace("+", "Z+"), "topic": f"zigbee2mqtt/{name}",
                "payload": json.dumps({"temperature": v, "linkquality": 80}),
            }
        )
    ),
    "mosquitto_sub -v": "".join(
        each(lambda t, n, v: f'zigbee2mqtt/{n} {{"temperature":{v},"last_seen":"{t}"}}\n')
    )
    + 'zigbee2mqtt/bridge/state {"state":"online"}\n',
    "Zigbee2MQTT's log": "[2025-03-03 00:00:00] info: \tz2m: Starting\n"
    + "".join(
        each(
            lambda t, name, v: f"[{t[:19].replace('T', ' ')}] info: \tz2m:mqtt: MQTT publish: "
            f"topic 'zigbee2mqtt/{name}', payload '{{\"temperature\":{v}}}'\n"
        )
    ),
}  # fmt: skip


@pytest.mark.parametrize("text", LOGS.values(), ids=LOGS)
def test_logs_give_the_clean_result(saved, text):
    path = saved(gzip.compress(text.encode()), "log.json.gz")
    assert_clean(read_readings(path, read=ReadOptions(timezone="UTC")))


@pytest.mark.parametrize("server", [chirpstack, chirpstack_3, things_stack])
def test_every_server_gives_the_same_uplinks(saved, server):
    record = read_record(saved(lines([server(ROWS[0][0], "hall", {})]), "log.jsonl"))
    frame = {"time": TIMES[0], "id": "hall", "frame_counter": 1, "spreading_factor": 9}
    frame |= {"bandwidth": 125e3, "frequency": 868.1e6, "payload_bytes": 5, "region": "EU868"}
    assert record.uplinks.dropna(axis="columns").to_dict("records") == [
        frame | {"gateway": "g1", "rssi": -90, "snr": 2.5},
        frame | {"gateway": "g2", "rssi": -110, "snr": 0},
    ]
    assert record.devices["identity"].tolist() == [EUIS["hall"]]
    with pytest.raises(InputError, match="no decoded readings"):
        read_readings(record)


def test_frames_are_counted_across_restarts_copies_and_disorder():
    random, counters, sent = np.random.default_rng(0), [], 0
    for start in (65_400, 0, 3):  # the first session's counter wraps
        heard = np.flatnonzero(random.random(300) < 0.8)
        sent += np.ptp(heard) + 1
        heard[[50, 51]] = heard[[51, 50]]
        counters += [*(np.insert(heard, 90, heard[90]) + start) % 2**16]
    log = pd.DataFrame({"id": "a", "time": range(len(counters)), "frame_counter": counters})
    counts = frame_counts(log).loc["a"]
    assert (counts["heard"], counts["sent"], counts["restarts"]) == (len(counters) - 3, sent, 2)
    assert not counts["thinned"]
    assert frame_counts(log.assign(frame_counter=2 * log["time"]))["thinned"].all()


def test_a_device_is_its_eui_under_its_latest_name(saved):
    events = [
        chirpstack(t, f"{name}, once" if t < ROWS[4][0] else name, {"temp": v}, eui=EUIS[name])
        for t, name, v in ROWS
    ]
    path = saved(lines(events), "log.jsonl")
    assert_clean(read_readings(path))
    listed = pd.DataFrame({"id": [EUIS["hall"].upper(), "lab, once"]})
    assert_clean(read_readings(path, listed).set_axis(list(WIDE), axis="columns"))
    alike = [chirpstack(t, "a", {"temp": v}, 1, EUIS[name], name) for t, name, v in ROWS]
    assert list(read_readings(saved(lines(alike), "log.jsonl"))) == ["a (hall)", "a (lab)"]


def test_each_field_that_is_left_out_is_named_once(saved, notes):
    others = {"mode": "auto", "batteryLevel": "3.1V", "lastDownlinkRssi": -80, "humidity": 0}
    events = each(lambda t, name, v: chirpstack(t, name, {"temp": v, "door": "OPEN"} | others))
    record = read_record(saved(lines(events), "log.jsonl"))
    assert list(record.readings) == ["temperature", "door"]
    assert set(record.of("batteryLevel")["value"]) == {3.1}
    assert [notes.text.count(repr(name)) for name in others] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("title", "meaning"),
    [
        ("Hum_SHT", ("humidity", "sht", "")),
        ("temperatureSensor.2", ("temperature", "2", "")),
        ("Ch: 1 - Temperature (°F)", ("temperature", "ch 1", "°F")),
        ("barometric_pressure_3", ("pressure", "3", "")),
        ("pressure_kPa", ("pressure", "", "kPa")),
        ("pm_10", ("pm10", "", "")),
        ("TEMP_SOIL", ("soil_temperature", "", "")),
        ("water_temp", ("water_temp", "", "")),
    ],
)
def test_fields_are_known_however_they_are_spelt(title, meaning):
    assert read_field(title) == meaning


def test_pressures_get_one_unit_only_if_they_are_the_airs():
    def means(*usual):
        rows = [(t, f"s{n}", one) for t in TIMES for n, one in enumerate(usual)]
        return read_readings(pd.DataFrame(rows, columns=["time", "id", "pressure"])).mean().tolist()

    assert means(1016.0, 101.6, 101_600.0) == pytest.approx([1016] * 3)
    assert means(1016.0, 101.6, 420.0, 250.0) == pytest.approx([1016, 101.6, 420, 250])


def test_zigbee_devices_keep_their_listed_units_and_addresses(saved):
    def listing(*names):
        return [
            {
                "friendly_name": name,
                "ieee_address": f"0x{at}",
                "definition": {
                    "exposes": [{"type": "numeric", "property": "pressure", "unit": unit}]
                },
            }
            for at, (name, unit) in enumerate(zip(names, ("hPa", "kPa"), strict=True))
        ]

    messages = [
        ("bridge/devices", listing("a", "b")),
        ("b", {"pressure": 50}),
        ("bridge/devices", listing("a", "c")),
        ("a", {"pressure": 490}),
        ("c", {"pressure": 51}),
    ]
    log = (
        {"tst": time.isoformat(), "topic": f"zigbee2mqtt/{topic}", "payload": payload}
        for time, (topic, payload) in zip(TIMES, messages, strict=False)
    )
    record = read_record(saved(lines(log), "log.jsonl"))
    rows = record.of("pressure")
    scale = {"hPa": 1, "kPa": 10}[record.readings["pressure"].quantity.unit]
    assert [*zip(rows["id"], rows["value"] * scale, strict=True)] == [
        ("c", 500),
        ("a", 490),
        ("c", 510),
    ]


def test_probes_are_sensors_that_share_their_devices_row(saved):
    rows = WIDE.set_axis(["temperature_1", "temperature_2"], axis=1).assign(id="f", battery=2.9)
    path = saved(rows.rename_axis("time").to_csv())
    table, rounds = read_rounds(pd.DataFrame({"id": ["f"], "alert_high": 8}), path)
    assert table.set_index("id")["alert_high"].to_dict() == {"f": 8, "f 1": 8, "f 2": 8}
    np.testing.assert_array_equal(rounds["temperature"].frame[["f 1", "f 2"]], WIDE)
    assert list(read_record(path).figures) == ["battery"]
    assert list(read_readings(rows.drop(columns="battery"))) == ["f 1", "f 2"]


def own_table(name, title="temperature", rows=slice(None)):
    return WIDE[name][rows].rename(title).rename_axis("time").to_csv()


EARLY, LATE = slice(0, 4), slice(3, 6)
FOLDERS = {
    "a file a sensor": {"hall.csv": own_table("hall"), "lab.csv": own_table("lab", "Temp (°C)")},
    "in another language": {f"{name}.csv": own_table(name, "Lämpötila") for name in WIDE},
    "a file a day": {
        "site_2025-03-03.csv": WIDE[EARLY].rename_axis("time").to_csv(),
        "export (1).csv": WIDE[LATE].rename_axis("time").to_csv(),
    },
    "one export twice": {f"{name}.csv": WIDE.rename_axis("time").to_csv() for name in "ab"},
    "a file a sensor and day": {
        f"{name}_2025030{day}.csv": own_table(name, rows=rows)
        for name in WIDE
        for day, rows in enumerate((EARLY, LATE), 1)
    },
    "numbered days": {
        f"{name}_day{day}.csv": own_table(name, rows=rows)
        for name in WIDE
        for day, rows in enumerate((EARLY, LATE), 1)
    },
    "Fahrenheit that was exported twice": {
        "hall.csv": own_table("hall", "Temp (°C)"),
        "hall (1).csv": own_table("hall", "Temp (°C)"),
        **dict.fromkeys(
            ("lab.csv", "lab (1).csv"),
            (WIDE["lab"] * 1.8 + 32).rename("Temp (°F)").rename_axis("time").to_csv(),
        ),
    },
    "a folder a sensor": {f"{name}/2025-03-03.csv": own_table(name) for name in WIDE},
    "a file an event": {f"{n}.json": json.dumps(one, indent=1) for n, one in enumerate(FOUR)},
    "JSON with no ids": {
        f"{name}.jsonl": lines({"time": t, "temp": v} for t, one, v in ROWS if one == name)
        for name in WIDE
    },
    "mixed": {
        "hall.csv": own_table("hall"),
        "events.jsonl": lines(FOUR[1::2]),
        "sensors.csv": "id,x,y\nhall,0,0\nlab,1,1\n",
        "README.txt": "Two rooms.",
        "empty.csv": "",
        ".hidden.csv": "?",
    },
}


@pytest.mark.parametrize("files", FOLDERS.values(), ids=FOLDERS)
def test_folders_give_the_clean_result(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    assert_clean(read_readings(tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "is empty"),
        (lines({"topic": "zigbee2mqtt/a", "payload": {"co2": n}} for n in (1, 2)), "have no time"),
        (json.dumps(FLAT, indent=1).replace('"lab",', '"lab"', 1), "line 10: bad JSON"),
        (lines({"time": ROWS[0][0], f"key {n}": 1} for n in range(99)), "entries x keys"),
    ],
)
def test_bad_logs_are_refused(saved, monkeypatch, text, message):
    monkeypatch.setattr(reading, "MAX_READING_CELLS", 5000)
    with pytest.raises(InputError, match=message):
        read_readings(saved(text, "log.json"))


def test_no_output_goes_into_the_folder_that_is_read(saved, capsys):
    folder = saved(own_table("hall"), "hall.csv").parent
    with pytest.raises(SystemExit):
        main(["sense", "fill", "--readings", str(folder), "--out", str(folder / "filled")])
    assert "write elsewhere" in capsys.readouterr().err


@pytest.mark.parametrize("password", ["s3@cr/et:x", "12?34", "a#b@", "50%"])
def test_a_password_never_becomes_the_host_or_part_of_a_message(password):
    for url in (
        f"postgresql://ada:{password}@db:5/x",
        f"postgresql://ada@db:5/x?password={password}",
    ):
        address = sqlalchemy.make_url(escaped(url))
        assert (address.host, address.password or address.query["password"]) == ("db", password)
        assert shown(url) == "postgresql://ada@db:5/x"
        with pytest.raises(InputError, match=r"^postgresql:/ada@db:5/x: only readings"):
            read_sensors(Path(url))
        with pytest.raises(InputError, match=r"^postgresql:/ada@db:5/x: No such file"):
            read_toml(Path(url))


def test_a_live_store_is_a_source(tmp_path):
    with closing(sqlite3.connect(tmp_path / "live.db")) as db, db:
        live_store.migrate(db, 0)
        db.execute("INSERT INTO quantities VALUES (1, 'temperature', '°C')")
        db.execute("INSERT INTO sensors (key, id) VALUES (1, 'hall'), (2, 'lab')")
        db.executemany(
            "INSERT INTO readings (sensor, time, value, status, stamp) VALUES (?,?,?, 'fresh', 0)",
            [(1 + (name == "lab"), pd.Timestamp(t).timestamp(), v) for t, name, v in ROWS],
        )
    assert_clean(read_readings(tmp_path / "live.db"))


def test_sqlite_is_queried_and_never_changed(tmp_path):
    path = tmp_path / "a b.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE t (at, room, celsius, event)")
        events = map(json.dumps, FOUR)
        db.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", [(*r, next(events)) for r in ROWS])
    query = "SELECT at AS time, room AS id, celsius FROM t WHERE room LIKE '%a%'"
    for source in (path, f"sqlite:///{path}"):
        assert_clean(read_readings(source, read=ReadOptions(query=query)))
    assert_clean(read_readings(path, read=ReadOptions(query="SELECT event FROM t")))
    for source, wrong, message in (
        (path, "DROP TABLE t", "readonly"),
        (path, query + " AND 0", "no rows"),
        (path, None, "query"),
        (f"sqlite:///{tmp_path}/none.db", query, "unable to open"),
    ):
        with pytest.raises(InputError, match=message):
            read_readings(source, read=ReadOptions(query=wrong))
    assert list(tmp_path.iterdir()) == [path]


PASSWORD = "s3@cr/et:x"


@pytest.fixture
def postgres(program):
    """The port of a server of its own, whose user `ada` needs the password."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = (installed[-1] if installed else Path(program("initdb"))).parent
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:

        def run(name, *arguments):
            command = [programs / name, "-D", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        port = free.getsockname()[1]
        free.close()
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "ada", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "-l", "log", "start")
        yield port
        run("pg_ctl", "-m", "immediate", "stop")


def test_postgresql_is_queried_and_its_password_is_kept(postgres, tmp_path, capsys):
    import psycopg

    url = f"postgres://ada:{PASSWORD}@127.0.0.1:{postgres}/postgres"
    where = {"host": "127.0.0.1", "port": postgres, "dbname": "postgres"}
    with psycopg.connect(user="ada", password=PASSWORD, **where) as db:
        db.execute(
            "CREATE TABLE event_up (time timestamptz, device_name text, celsius numeric, "
            "dev_eui bytea, f_cnt bigint, object jsonb, rx_info jsonb)"
        )
        for row, event in zip(ROWS, FOUR, strict=True):
            more = (
                bytes.fromhex(EUIS[row[1]]),
                1,
                *map(json.dumps, (event["object"], event["rxInfo"])),
            )
            db.execute("INSERT INTO event_up VALUES (%s, %s, %s, %s, %s, %s, %s)", (*row, *more))
    query = "SELECT time, device_name, celsius, ARRAY[1] FROM event_up WHERE device_name LIKE '%a%'"
    read_readings(url, read=ReadOptions(query="DELETE FROM event_up RETURNING *"))  # is undone
    assert_clean(read_readings(url, read=ReadOptions(query=query)))
    record = read_record(url, read=ReadOptions(query="SELECT * FROM event_up"))
    assert_clean(read_readings(record))
    assert (len(record.uplinks), record.devices["identity"].to_dict()) == (24, EUIS)
    for source, status in (
        (url, 0),
        (url.replace(PASSWORD, PASSWORD + "!"), 2),
        (url.replace("postgres:", "unknown:"), 2),
        (url.replace(f":{PASSWORD}", "") + "x?password=s3@cr", 2),
    ):
        with pytest.raises(SystemExit) as ending:
            main(["sense", "audit", "--readings", source, "--query", query, "--out", str(tmp_path)])
        assert ending.value.code == status
    written = "".join(path.read_text(errors="replace") for path in tmp_path.iterdir())
    said = "".join(capsys.readouterr()) + written
    assert "ada@127.0.0.1" in said
    assert not any(part in said for part in ("s3@", "cr/et", "s3%40"))


def test_clock_times_are_known_by_their_cells(saved):
    text = "Päivä;Kello (UTC);Lämpötila;Asema\n" + "".join(
        f"{t[:10]};{t[11:19]};{v};{name}\n" for t, name, v in ROWS
    )
    assert_clean(read_readings(saved(text), read=ReadOptions(columns={"id": "Asema"})))


def test_one_loggers_file_is_one_sensor_in_its_zone(saved):
    rows = [f"{n},{t:%m/%d/%Y %X},2{n},4{n}," for n, t in enumerate(TIMES + pd.Timedelta(days=20))]
    rows.insert(2, "7,03/23/2025 01:07:12,,,Logged")
    text = "#,Date-Time (EST),Temperature   (°C),RH   (%),Button Down\n" + "\n".join(rows)
    readings = read_readings(saved(text, "cellar.csv"))
    assert list(readings) == [("Temperature", "cellar"), ("RH", "cellar")]
    assert list(readings.index) == list(TIMES + pd.Timedelta(days=20, hours=5))


def test_a_numeric_status_and_an_unset_date_cost_only_their_readings(saved, notes):
    rows = (
        "2025-01-01,20,0",
        "2025-01-02,0,2",
        "2000-00-00,7,0",
        "2025-01-03,99,8",
        "2025-01-04,21,0",
    )
    readings = read_readings(saved("\n".join(["time,a,a::status", *rows])))
    np.testing.assert_array_equal(readings["a"], [20, np.nan, 99, 21])
    assert all(words in notes.text for words in ("marked bad", "month or day of 0"))


@pytest.mark.parametrize("cells", [("00:00:00", "00:30:00"), ("101", "10A"), ("on", "off")])
def test_no_error_advises_calling_a_label_missing(saved, cells):
    text = "time,id,value\n" + "".join(f"2025-01-01 00:00,{n},{c}\n" for n, c in enumerate(cells))
    with pytest.raises(InputError, match="is not a number") as refusal:
        read_readings(saved(text))
    assert "missing" not in str(refusal.value).partition("is not a number")[2]


def test_a_sensor_that_sends_in_bursts_has_a_round_for_each_burst():
    times = [
        t + pd.Timedelta(seconds=s + n % 7) for n, t in enumerate(TIMES) for s in (0, 1.3, 2.9)
    ]
    assert len(read_readings(pd.DataFrame({"time": times, "id": "a", "value": 1.0}))) == len(TIMES)


def test_rooms_are_never_averaged_into_one_sensor(saved):
    rows = pd.DataFrame(ROWS, columns=["time", "room", "temperature"]).assign(humidity=50.5)
    assert_clean(read_readings(saved(rows.to_csv(index=False)))["temperature"])
    for labels in (rows["room"], rows["room"].map({"hall": 101, "lab": 102})):
        text = rows.drop(columns="room").assign(Gerät=labels).to_csv(index=False)
        with pytest.raises(InputError, match="--column id=Gerät"):
            read_readings(saved(text))


def test_quantities_and_batteries_are_never_taken_for_sensors(saved):
    def read(text):
        frame = read_readings(saved(text, "f.txt"))
        return list(frame.dropna(axis="columns"))

    probes = WIDE.set_axis(["temperature_1", "temperature_2"], axis=1).assign(humidity=50)
    assert read(probes.to_csv()) == [
        ("temperature", "f 1"),
        ("temperature", "f 2"),
        ("humidity", "f"),
    ]
    assert read(WIDE.assign(hall_battery=3.1).to_csv()) == ["hall", "lab"]
    lists = {name: [{"ts": t, "value": v} for t, _, v in ROWS[::2]] for name in ("co2", "humidity")}
    assert read(json.dumps(lists)) == [("co2", "f"), ("humidity", "f")]


def test_a_word_among_positions_gets_no_advice_that_would_drop_it(saved):
    with pytest.raises(InputError, match=r"'eight' in column 'x' .* leave only the number$"):
        read_sensors(saved("id,x,y\na,1,2\nb,eight,3\n"))
