import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise import InputError, compare_alarms, export_firmware, plan_alarms
from motewise.firmware.images import saved_state

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
IDS = ['a"b', "c d", "Kühler", "*/", "/*", "??/", "back\\", "new\nline", "=1", "001", "%s"]
NO_ACK = 2**32 - 1
RNG = np.random.default_rng(0)
PLAN = pd.DataFrame(
    {
        "id": [*IDS, *map(str, range(49))] * 2,
        "slot": [1] * 60 + [8] * 30 + [1] * 10 + [2000] * 20,
        "channel": np.r_[RNG.integers(1, 9, 60), RNG.integers(9, 17, 60)],
    }
)
FRAMES = pd.DataFrame(
    {
        "id": ["b", "*/", "b"],
        "spreading_factor": [12, 9, 7],
        "channel": [None, 1, 8],
        "delay_ms": [70_000, 0, 72],
    }
)
PLANS = {"plan": PLAN, "lorawan": FRAMES}
# As much of LoRaMac-node as the manual's example uses, and a device on which ADR chose DR3.
LORAMAC = r"""
#include <stdint.h>
#include <stdio.h>
enum { MIB_ADR, MIB_CHANNELS_MASK, MIB_CHANNELS_NB_TRANS, MIB_CHANNELS_DATARATE, MCPS_UNCONFIRMED };
typedef union { _Bool AdrEnable; uint16_t *ChannelsMask; uint8_t ChannelsNbTrans;
                int8_t ChannelsDatarate; } MibParam_t;
typedef struct { int Type; MibParam_t Param; } MibRequestConfirm_t;
typedef struct { uint8_t fPort; void *fBuffer; uint16_t fBufferSize; int8_t Datarate; } Unconfirmed;
typedef struct { int Type; union { Unconfirmed Unconfirmed; } Req; } McpsReq_t;
static int adr = 1, rate = 3, copies = 3;
static uint16_t mask[6] = {0xFF00};
void LoRaMacMibGetRequestConfirm(MibRequestConfirm_t *m) {
    if (m->Type == MIB_CHANNELS_DATARATE) m->Param.ChannelsDatarate = rate;
    else if (m->Type == MIB_ADR) m->Param.AdrEnable = adr;
    else if (m->Type == MIB_CHANNELS_MASK) m->Param.ChannelsMask = mask;
    else m->Param.ChannelsNbTrans = copies; }
void LoRaMacMibSetRequestConfirm(MibRequestConfirm_t *m) {
    if (m->Type == MIB_ADR) adr = m->Param.AdrEnable;
    if (m->Type == MIB_CHANNELS_MASK) *mask = *m->Param.ChannelsMask;
    if (m->Type == MIB_CHANNELS_DATARATE) rate = m->Param.ChannelsDatarate;
    if (m->Type == MIB_CHANNELS_NB_TRANS) copies = m->Param.ChannelsNbTrans; }
void LoRaMacMcpsRequest(McpsReq_t *r) {
    printf("DR%d %x %d %d;", rate = r->Req.Unconfirmed.Datarate, *mask, adr, copies); }
void run_stack_until(uint32_t ms) { printf("%u ", (unsigned)ms); }
void run_stack_until_idle(void) {}
void send_alarm(uint32_t, uint32_t, void *, uint16_t);
int main(void) { send_alarm(0, 1000, 0, 0); printf("DR%d %x %d %d", rate, *mask, adr, copies); }
"""
SCHEMES = {
    "arbitrated": {"devices": 12, "slots": 2},
    "adaptive": {"slots": 2, "alarms": 3000},
    "nnbb": {"devices": 8, "nnbb": {"hidden": [6, 5], "context": "scaled", "learning_rate": 0.01}},
    "nnbb-ucb": {"devices": 8, "nnbb": {"hidden": [7], "learning_rate": 0.01}},
}
# The start of a Cortex-M program: where its stack begins, and where it starts to run.
VECTOR_TABLE = """
extern void _start(void);
__attribute__((section(".vectors")))
void (*const start[2])(void) = {(void (*)(void))0x20100000, _start};
"""


def trained(scheme, **settings):
    return compare_alarms(schemes=scheme, **{"runs": 1, "alarms": 500} | settings).trained[scheme]


def sources(export):
    return [path for path in export.files if path.suffix == ".c"]


def run(*command):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def self_test(program, export, folder, *flags):
    run(program("gcc"), *STRICT, *flags, *sources(export), "-o", folder / "test")
    return subprocess.run([folder / "test"], capture_output=True, text=True).stdout


def library(program, export, folder):
    run(program("gcc"), "-shared", "-fPIC", *sources(export), "-o", folder / "export.so")
    return ctypes.CDLL(str(folder / "export.so"))


@pytest.fixture(scope="module", params=[*PLANS, *SCHEMES])
def export(request, tmp_path_factory):
    name = request.param
    source = PLANS[name] if name in PLANS else trained(name, **SCHEMES[name])
    return export_firmware(source, tmp_path_factory.mktemp("export"), vectors=10_000)


@pytest.mark.parametrize(
    "flags",
    [
        ["-std=c99", "-fsanitize=address,undefined", "-fno-sanitize-recover"],
        ["-xc++", "-O2", "-march=native"],
    ],
)
def test_c_and_cpp_repeat_pythons_decisions(program, export, tmp_path, flags):
    program("g++")
    assert self_test(program, export, tmp_path, *flags).startswith("0 of 10000 ")


def test_so_does_a_cortex_m(program, export, tmp_path):
    (tmp_path / "start.c").write_text(VECTOR_TABLE)
    target = ["-mcpu=cortex-m3", "-mthumb", "-Os", "-std=c99", "--specs=rdimon.specs"]
    files = [*sources(export), tmp_path / "start.c", "-Wl,--section-start=.vectors=0"]
    run(program("arm-none-eabi-gcc"), *STRICT, *target, *files, "-o", tmp_path / "test.elf")
    board = ["-M", "mps2-an385", "-nographic", "-nic", "none", "-semihosting"]
    assert run(program("qemu-system-arm"), *board, "-kernel", tmp_path / "test.elf").startswith(
        "0 of 10000 "
    )


@pytest.mark.parametrize(
    ("scheme", "right", "wrong"),
    [
        ("adaptive", "CERTAIN / 2) / CERTAIN", "CERTAIN / 4) / CERTAIN"),
        ("arbitrated", "energy > thresholds", "energy > 100 * thresholds"),
        ("nnbb", "total > 0.0 ? total : 0.0", "total"),
    ],
)
def test_the_self_test_notices_a_fault(program, tmp_path, scheme, right, wrong):
    export = export_firmware(trained(scheme, **SCHEMES[scheme]), tmp_path)
    runtime = sources(export)[0]
    runtime.write_text(runtime.read_text().replace(right, wrong))
    assert int(self_test(program, export, tmp_path).split()[0]) > 0


def test_adaptive_repeats_python_at_extreme_settings_and_through_a_change(program, tmp_path):
    options = {
        "first_step": 4,
        "last_step": 4,
        "damping": 0.1,
        "sharpening": 16,
        "settling_age": 700,
        "silence_step": 2,
        "forgetting": 0.005,
    }
    faults = {"new_reach": 30, "change_at": 6000, "ack_loss": 0.05}
    state = trained(
        "adaptive", devices=9, channels=1, reach=0.5, alarms=5000, adaptive=options, faults=faults
    )
    export = export_firmware(state, tmp_path, vectors=10_000)
    assert self_test(program, export, tmp_path).startswith("0 of")


@pytest.mark.parametrize("scheme", ["plan", "adaptive"])
def test_sixty_devices_fit_a_small_microcontroller(program, tmp_path, scheme):
    program("arm-none-eabi-gcc")
    source = PLAN if scheme == "plan" else trained(scheme, channels=16, slots=2)
    export = export_firmware(source, tmp_path)
    assert export.devices == 60
    assert 0 < export.flash_bytes <= 2000
    assert 0 < export.ram_bytes <= 128


def test_ids_stay_data_and_the_c_follows_the_plan(program, tmp_path):
    code = library(program, export_firmware(PLAN, tmp_path, name="p"), tmp_path)
    code.p_act.restype, device = ctypes.c_uint16, ctypes.create_string_buffer(16)
    for name, slot, _ in PLAN.itertuples(index=False):
        assert code.p_init(device, code.p_find(name.encode()))
        channels = PLAN["channel"][(PLAN["id"] == name) & (PLAN["slot"] == slot)]
        assert code.p_act(device, slot - 1, None) == (2 ** (channels - 1)).sum()
    assert not code.p_init(device, code.p_find(b"a"))
    assert code.p_act(device, 0, None) == 0


def send(code, index, reply, *limit):
    """The tries of one alarm, and whether the C claims that it was delivered."""
    device, tries = ctypes.create_string_buffer(256), []

    @ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32, ctypes.c_uint16)
    def exchange(slot, pattern):
        tries.append((slot, pattern))
        return reply(slot)

    code.p_init(device, index)
    return tries, code.p_send(device, *limit, exchange)


def test_a_plans_driver_goes_on_until_its_own_ack(program, tmp_path):
    sensors = pd.DataFrame(RNG.random((60, 2)) * 17, columns=["x", "y"]).rename_axis("id")
    plan = plan_alarms(sensors, channels=2, effort=0.05)
    export = export_firmware(plan, tmp_path, name="p")
    code, rows = library(program, export, tmp_path), plan.table[plan.table["id"] == "7"]
    planned = [(slot - 1, 1 << channel - 1) for slot, channel in rows[["slot", "channel"]].values]
    assert send(code, 7, lambda slot: 8, export.slots) == (planned, 0)
    assert send(code, 7, lambda slot: 7, export.slots) == (planned[:1], 1)
    tries, delivered = send(code, 7, lambda slot: 7 if slot > 900 else NO_ACK, 10_000)
    assert (delivered, tries[: len(planned)]) == (1, planned)
    assert len(tries) - len(planned) in (7, 8)  # windows of 8, 16, ... slots
    header = export.files[0].read_text()
    assert f'P_PLAN "{plan.identifier}"' in header
    assert "P_CHANNEL_NUMBERS {15, 20}" in header
    assert (export.flash_bytes or 0) <= 2000


def test_the_manuals_driver_compiles(program, tmp_path):
    export_firmware(PLAN.assign(radio_channel=PLAN["channel"] + 10), tmp_path, name="alarm")
    manual = (Path(__file__).parents[2] / "docs/firmware.md").read_text()
    yours = """#include <stdint.h>
        void radio_wait_for(uint32_t); int radio_send_and_get_ack(uint8_t);"""
    (tmp_path / "driver.c").write_text(yours + manual.split("```c")[2].split("```")[0])
    run(program("gcc"), *STRICT, "-fsyntax-only", tmp_path / "driver.c")


@pytest.mark.parametrize(
    ("region", "channel", "sent"),
    [
        ("EU868", 8, "1072 DR5 80 0 1;71000 DR2 ff00 0 1;"),
        ("US915", None, "1072 DR3 ff00 0 1;71000 DR0 ff00 0 1;"),
    ],
)
def test_the_manuals_lorawan_example_sends_the_plans_frames_and_restores_the_stack(
    program, tmp_path, region, channel, sent
):
    rows = {"spreading_factor": [7, 10], "channel": [channel, None], "delay_ms": [72, 70_000]}
    export_firmware(pd.DataFrame({"id": "a"} | rows), tmp_path, name="alarm")
    manual = (Path(__file__).parents[2] / "docs/firmware.md").read_text()
    (tmp_path / "LoRaMac.h").write_text(LORAMAC)
    (app := tmp_path / "app.c").write_text(manual.split("```c")[1].split("```")[0])
    flags = *STRICT, f"-DREGION_{region}", "-o", tmp_path / "app"
    run(program("gcc"), *flags, app, tmp_path / "alarm.c")
    assert run(tmp_path / "app") == sent + "DR3 ff00 1 3"


def test_a_shared_ack_for_another_device_is_no_delivery(program, tmp_path):
    export = export_firmware(trained("adaptive", devices=5), tmp_path, name="p")
    code = library(program, export, tmp_path)
    outcomes = [send(code, index, lambda slot: 2, None) for index in range(5)]
    sent = outcomes[2][0][0][1] != 0
    assert [delivered for _, delivered in outcomes] == [0, 0, sent, 0, 0]


def test_damaged_or_foreign_state_is_refused(program, tmp_path):
    ours = trained("adaptive", devices=5)
    code = library(program, export_firmware(ours, tmp_path, name="a"), tmp_path)
    device, good = ctypes.create_string_buffer(256), saved_state(ours.state, 3)
    foreign = saved_state(trained("adaptive", devices=5, adaptive={"sharpening": 2}).state, 3)
    flipped = [good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :] for at in range(len(good))]
    assert not any(code.a_restore(device, bad) for bad in [foreign, b"\xff" * len(good), *flipped])
    assert not any(device.raw)
    assert code.a_restore(device, good)


def test_a_state_of_version_1_survives_a_new_export(program, tmp_path):
    stored = Path(__file__).parents[1] / "stored/version_1/adaptive.npz"
    code = library(program, export_firmware(stored, tmp_path, name="a"), tmp_path)
    state = bytes.fromhex(
        "01f1571801000000b6347c5e1dc2a8b176d93d000ddd3d00fe009f1a00006101f9659f24"
    )
    device, again = ctypes.create_string_buffer(256), ctypes.create_string_buffer(len(state))
    assert code.a_restore(device, state)
    code.a_save(device, again)
    assert again.raw == state


def test_two_exports_from_the_command_link_together(cli, program, tmp_path):
    PLAN.to_csv(tmp_path / "plan.csv", index=False)
    cli("alarm", "compare", "--schemes", "adaptive", "--runs", 1, "--alarms", 100, "--save", ".")
    pairs = [("plan.csv", "one"), ("plan.csv", "two"), ("adaptive.npz", "two")]
    names = [
        cli("alarm", "export", source, "--out", out, "--json").json["name"] for source, out in pairs
    ]
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    calls = " + ".join(f"{name}_selftest()" for name in names)
    (tmp_path / "both.c").write_text(f"{includes}int main(void) {{ return {calls} != 0; }}\n")
    files = [path for path in tmp_path.glob("*/*.c") if not path.name.endswith("_main.c")]
    run(program("gcc"), *STRICT, "-Ione", "-Itwo", "both.c", *files, "-o", "both")
    run(tmp_path / "both")


def test_what_cannot_be_exported_is_refused(tmp_path):
    with pytest.raises(InputError, match="mab has no C runtime"):
        export_firmware(trained("mab"), tmp_path)
    with pytest.raises(InputError, match="must be a C name"):
        export_firmware(PLAN, tmp_path, name="x;y")
    assert not list(tmp_path.iterdir())
