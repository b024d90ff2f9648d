import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from motewise import FusionCenter, InputError, schedule_reports
from motewise.firmware.predictor import export_predictor
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.fusion.send_on_delta.predictor import REPORT, Predictor, read_report

CUT = 300
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
VECTOR_TABLE = """
extern void _start(void);
__attribute__((section(".vectors")))
void (*const start[2])(void) = {(void (*)(void))0x20100000, _start};
"""
CALLS = """
#include "value_predictor.h"
void pack(value_predictor_device *d, uint8_t *bytes) { value_predictor_short_report(d, bytes); }
void lost(value_predictor_device *d) { value_predictor_lost(d); }
"""


@pytest.fixture(scope="module")
def schedule(rooms):
    limits = {"r3": (None, 20.5)}
    return schedule_reports(None, rooms, method="predictor", limits=limits, heartbeat="1d")


@pytest.fixture(scope="module")
def export(schedule, tmp_path_factory):
    return export_predictor(schedule, tmp_path_factory.mktemp("c"))[0]


def fleet(schedule):
    return schedule.design.fleet(schedule.recording)["value"]


def sources(export):
    return [path for path in export.files if path.suffix == ".c"]


def run(*command):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def device(program, export, schedule, tmp_path):
    return compiled(program, export, schedule, tmp_path)


def compiled(program, export, schedule, tmp_path):
    """Starts a sensor's compiled C, which then maps a time and a reading to a report or None."""
    trap = "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"
    (tmp_path / "calls.c").write_text(CALLS)
    files = [*sources(export), tmp_path / "calls.c", "-I", export.files[0].parent]
    run(program("gcc"), *STRICT, "-shared", "-fPIC", *trap, *files, "-o", tmp_path / "p.so")
    code, own = ctypes.CDLL(str(tmp_path / "p.so")), fleet(schedule).predictor

    def start(index):
        state, report = ctypes.create_string_buffer(96), ctypes.create_string_buffer(REPORT.size)
        sensor = ctypes.c_int32.in_dll(code, f"{export.name}_sensor_{index}")
        code[f"{export.name}_init"](state, ctypes.byref(sensor))

        def sample(time, reading, is_lost=False):
            number = round((time.timestamp() - own.origin) / own.step)
            counts = int(np.clip(round(reading / own.unit), -(2**31), 2**31 - 1))
            if code[f"{export.name}_sample"](state, number, counts):
                code[f"{export.name}_report"](state, report)
                code.pack(state, short := ctypes.create_string_buffer(11))
                assert read_report(short.raw) == REPORT.unpack(report.raw)
                if is_lost:
                    code.lost(state)
                return short.raw if index % 2 == 0 else report.raw
            return None

        return sample

    return start


def test_it_beats_stock_devices(schedule):
    assert schedule.rmse < 0.5 * schedule.quantities["deadband_rmse"].iloc[0]
    assert 0.92 < schedule.coverage < 0.99
    assert schedule.requests == []
    assert schedule.alerts.iloc[0][["missed", "delay_rounds"]].tolist() == [0, 0]


def test_the_self_test_passes_on_a_cortex_m_within_its_size(program, export, tmp_path):
    (tmp_path / "start.c").write_text(VECTOR_TABLE)
    target = ["-mcpu=cortex-m3", "-mthumb", "-Os", "--specs=rdimon.specs"]
    files = [*sources(export), tmp_path / "start.c", "-Wl,--section-start=.vectors=0"]
    run(program("arm-none-eabi-gcc"), *STRICT, *target, *files, "-o", tmp_path / "test.elf")
    board = ["-M", "mps2-an385", "-nographic", "-nic", "none", "-semihosting"]
    shown = run(program("qemu-system-arm"), *board, "-kernel", tmp_path / "test.elf")
    assert shown.startswith("0 of 1600 ")
    assert export.flash_bytes < 2048
    assert export.ram_bytes < 64


def test_the_self_test_notices_a_fault(program, export, tmp_path):
    (tmp_path / "wrong.c").write_text(export.files[1].read_text().replace("3 * mild", "2 * mild"))
    files = [tmp_path / "wrong.c", *sources(export)[1:], "-I", export.files[0].parent]
    run(program("gcc"), *STRICT, *files, "-o", tmp_path / "test")
    assert subprocess.run([tmp_path / "test"], capture_output=True).returncode == 1


@pytest.mark.parametrize("link", [{}, {"loss": 0.1}, {"loss": 0.1, "ack": True}])
def test_c_repeats_python_on_wild_readings_with_gaps(schedule, program, tmp_path, link):
    exact = {"value": schedule.design.exact["value"]._replace(**link)}
    schedule = replace(schedule, design=schedule.design._replace(exact=exact))
    device = compiled(program, export_predictor(schedule, tmp_path)[0], schedule, tmp_path)
    random = np.random.default_rng(1)
    lost = random.random((3000, 1)) < 0.2 * link.get("ack", 0)
    times = pd.Timestamp("2030") + pd.to_timedelta(30 * random.geometric(0.7, 3000).cumsum(), "min")
    readings = (random.standard_t(0.5, 3000) * 0.02).clip(-1e7, 1e7) + np.sin(np.arange(3000) / 9)
    readings[random.random(3000) < 0.05] = np.nan
    seconds = np.array([time.timestamp() for time in times])
    played = fleet(schedule).only([3]).play(seconds, readings[:, None], lost=lost)
    sample = device(3)
    for time, reading, sent, numbers, is_lost in zip(
        times, readings, played.sent, played.reports, lost[:, 0], strict=True
    ):
        report = None if np.isnan(reading) else sample(time, reading, is_lost)
        assert report == (REPORT.pack(*map(int, numbers[0])) if sent[0] else None)
    assert 0.1 < played.sent.mean() < 0.9


def test_the_next_report_mends_a_loss_and_a_reboot(rooms, schedule, device, tmp_path):
    schedule.center.save(tmp_path / "center.npz")
    center, samples = FusionCenter.load(tmp_path / "center.npz"), [device(i) for i in range(10)]
    bands, random = schedule.intervals["deadband"].to_numpy(), np.random.default_rng(0)
    in_step, errors = np.zeros(10, bool), []
    for number, (time, row) in enumerate(rooms[CUT:].shift(freq="5D").iterrows()):
        if number % 40 == 39:
            samples[number // 40] = device(number // 40)
        reports = {}
        for index, (name, reading) in enumerate(row.items()):
            if report := samples[index](time, reading):
                in_step[index] = random.random() > 0.2
                reports |= {name: report} if in_step[index] else {}
        center.tell_reports(time, reports)
        # Both the estimate and the reading lie in the band that the two sides share.
        assert (np.abs(center.estimate()["mean"] - row) < 2 * bands)[in_step].all()
        errors += list((center.estimate()["mean"] - row)[in_step])
    assert np.sqrt(np.mean(np.square(errors))) < 1.3 * schedule.rmse


def test_a_damaged_report_is_refused(schedule, rooms):
    with pytest.raises(InputError, match="14 bytes"):
        schedule.center.copy().tell_reports("2031", {"r0": b"short"})
    with pytest.raises(InputError, match="knows no predictor"):
        FusionCenter(None, rooms[:9]).tell_reports("2031", {})


@pytest.mark.kernel
def test_a_steady_slope_is_followed_by_hand():
    """A network that always sends a slow slope of one band, on a ramp of 20 counts a round."""
    output = np.zeros((15, 4))
    output[-1, 2] = 256
    limits = np.array([[-1e6, 1e6]])
    own = Predictor(1.0, 60.0, 0.0, 1, np.zeros((1, 24)), limits, np.zeros((14, 1)), output)
    times, ramp, rules = (
        60 * np.arange(12.0),
        20 * np.arange(12.0)[:, None],
        np.array([[50], [1e9]]),
    )
    assert Devices(*rules).play(times, ramp).sent.nonzero()[0].tolist() == [0, 3, 6, 9]
    played = Devices(*rules, own).play(times, ramp)
    expected = 50 * 0.256 * np.cumsum(0.93 ** np.arange(5))
    np.testing.assert_allclose(played.middle[1:6, 0], expected, atol=1.1)
    np.testing.assert_allclose(played.half[1:6, 0], 50 * 40 / (41 + np.arange(5)), atol=1)
    assert played.sent.nonzero()[0].tolist() == [0, 5, 10]


def test_monthly_readings_get_a_yearly_cycle():
    months, random = pd.date_range("2000", periods=240, freq="MS"), np.random.default_rng(0)
    seasons = 10 * np.sin(np.arange(240)[:, None] * np.pi / 6 + np.arange(12))
    readings = pd.DataFrame(seasons + random.normal(0, 0.3, (240, 12)), months).add_prefix("s")
    schedule = schedule_reports(None, readings, method="predictor")
    assert fleet(schedule).predictor.period == 12
    assert schedule.rmse < 0.6
    assert schedule.coverage > 0.9
