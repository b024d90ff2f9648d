"""The manual's task of watching a cold store, as it is written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

DOCS = Path(__file__).parents[3] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.*)")?\n((?s:.*?))^```', re.MULTILINE)


def blocks(page):
    return BLOCK.findall((DOCS / page).read_text())


def test_the_task_runs_from_start_to_end(bench, ntfy, program, cli):
    broker, port = bench.start_broker(), bench.free_port()
    ours = {"ntfys://ntfy.sh/YOUR-TOPIC": ntfy.url, "1883": broker.port, "8050": port}
    for language, file, code in blocks("watch-a-cold-store.md"):
        code = re.sub("|".join(ours), lambda found: str(ours[found[0]]), code)
        assert all(host == "127.0.0.1" for host in re.findall(r"://([\w.-]+)", code))
        if file:
            (bench.folder / file).write_text(code)
        elif language == "text":
            # On a busy computer the service may have a problem to tell in the same message.
            line = code.strip().removeprefix("Motewise: ")
            bench.wait_for(lambda line=line: f"\\n{line} (" in str(ntfy.messages()))
        for line in code.replace("\\\n", " ").splitlines() * (language == "sh"):
            name, *arguments = shlex.split(line)
            if name != "motewise":
                subprocess.run([program(name), *arguments], check=True)
            elif arguments[0] == "serve":
                service = bench.start([sys.executable, "-m", name, *arguments])
                bench.wait_for(lambda: bench.health(f"http://127.0.0.1:{port}").get("ok"))
            else:
                assert cli(*arguments).status == 0
    assert str(ntfy.messages()).count("\\nfridge-1 is above") == 1
    (alert,) = pd.read_csv(bench.folder / "events.csv").itertuples()
    assert (alert.id, alert.worst, alert.acknowledged_by) == ("fridge-1", 11.9, "Ann")
    assert alert.began < alert.ended
    service.terminate()
    assert service.wait(60) == 0


def test_systemd_accepts_the_unit(program, tmp_path):
    (unit,) = (code for _, file, code in blocks("alerts.md") if file == "motewise.service")

    def complaints(text):
        (path := tmp_path / "motewise.service").write_text(text)
        command = [program("systemd-analyze"), "verify", "--man=no", path]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, [line for line in done.stderr.splitlines() if "motewise" in line]

    unit = unit.replace("/opt/motewise/bin", str(Path(sys.executable).parent))
    assert complaints(unit) == (0, [])
    assert complaints(unit.replace("RestartSec", "RestartSeconds"))[1]
