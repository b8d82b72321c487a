"""The commands of docs/team.md, on a folder remote and on a real S3 server."""

import json
import shutil
import tempfile
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError
from botocore.session import Session

from opjoule.cli import main
from tests.study.servers import free_port, serving
from tests.study.studies import Checkout, documented, stages_run, wait_for

pytestmark = pytest.mark.slow

PUBLISH, MEASURE, TAKE_IN, READ, ANALYSE, _ = documented("team.md", "sh")
KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}


@pytest.fixture
def s3(missing):
    """The variables that name a bucket on a server of the test's own."""
    if not shutil.which("weed"):
        missing("SeaweedFS (`weed`) is not on PATH, and the S3 test needs it as its server")
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    endpoint = f"http://127.0.0.1:{ports['s3']}"
    options = " ".join(f"-{p}.port={n} -{p}.port.grpc={free_port()}" for p, n in ports.items())
    private = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3.port.iceberg=0"
    small = "-master.volumeSizeLimitMB=64 -volume.max=20 -volume.minFreeSpace=0"
    # A short path of its own, as it leaves sockets there.
    with tempfile.TemporaryDirectory() as folder:
        server = Checkout(folder, KEYS | {"TMPDIR": folder})  # it makes those keys its own
        with serving(server, f"weed server -dir=. -s3 {private} {small} {options}", ports["s3"]):
            wait_for(lambda: bucket_is_ready(endpoint), timeout_s=90)
            yield KEYS | {"STORAGE": "s3://bucket/study", "AWS_ENDPOINT_URL": endpoint}


def bucket_is_ready(endpoint):
    keys = {name.lower(): value for name, value in KEYS.items()}
    s3 = Session().create_client("s3", "us-east-1", endpoint_url=endpoint, **keys)
    with suppress(ClientError):
        s3.create_bucket(Bucket="bucket")
    with suppress(ClientError):
        return s3.put_object(Bucket="bucket", Key="ready", Body=b"1")


def published(study, tmp_path, storage):
    """The variables of the team's commands."""
    team = storage | {"ORIGIN": str(tmp_path / "origin.git"), "RIG": "sim-pi4"}
    study.env |= team
    study.run('git init --bare --initial-branch=main "$ORIGIN"')
    study.run(PUBLISH)
    return team


def test_a_study_travels_through_s3_and_its_keys_stay_out_of_git(study, s3, tmp_path):
    board = Checkout(tmp_path / "board", published(study, tmp_path, s3))
    assert KEYS["AWS_SECRET_ACCESS_KEY"] not in study.run("git log --patch -- .dvc dvc.lock")
    board.run('git clone "$ORIGIN" .; dvc pull freeze')
    assert board.hashes("artifacts/**/*") == study.hashes("artifacts/freeze/**/*")


def test_a_trainer_a_laptop_and_two_boards(study, tmp_path):
    team = published(study, tmp_path, {"STORAGE": str(tmp_path / "storage")})
    laptop = Checkout(tmp_path / "laptop", team)
    assert stages_run(laptop.run(READ)) == ["track"]
    carried = ("data/**/*", "artifacts/*/**/*", "reports/**/*")
    assert laptop.hashes(*carried) == study.hashes(*carried)
    assert laptop.tracked_runs() == study.tracked_runs()

    # The second board clones before the first has pushed, so their commits must merge.
    first, second = Checkout(tmp_path / "first", team), Checkout(tmp_path / "second", team)
    _, clone, rest = MEASURE.split("\n", 2)
    second.run(clone)
    first.run(MEASURE)
    second.run(rest)
    assert [path.name for path in (first.root / "artifacts").iterdir()] == ["freeze"]

    measured = (study.root / "reports/analysis.json").read_text()
    assert set(stages_run(study.run(TAKE_IN))) == {"estimate", "analyze", "track"}
    assert json.loads(measured)["conditions"] == analysis(study, "reports")["conditions"]
    simulated = analysis(study, "reports/simulated")["conditions"]
    assert "energy_j" in {condition["outcome"] for condition in simulated}
    assert all("sim-pi4" in condition["rig"] for condition in simulated)
    assert "simulated" in (study.root / "reports/simulated/report.html").read_text().lower()
    names = [name for kind, name, _ in study.tracked_runs() if kind == "opjoule simulated trials"]
    assert sum("std_conv_12.int8" in name for name in names) == 4

    reader = Checkout(tmp_path / "reader", team)
    reader.run(ANALYSE)
    assert not (reader.root / "data").exists()
    assert analysis(reader, "my-report/simulated")["conditions"] == simulated


def analysis(study, folder):
    return json.loads((study.root / folder / "analysis.json").read_text())


def test_an_unreachable_remote_loses_nothing(study):
    before = study.hashes("artifacts/**/*")
    study.env |= KEYS | {"AWS_MAX_ATTEMPTS": "1"}
    study.run("dvc remote add --default team s3://bucket/study")
    study.run(f"dvc remote modify team endpointurl http://127.0.0.1:{free_port()}")
    assert "Could not connect to the endpoint URL" in study.run("dvc push freeze", fails=True)
    assert study.hashes("artifacts/**/*") == before


def test_campaigns_that_cannot_be_taken_as_they_are(study, monkeypatch, capsys):
    monkeypatch.chdir(study.root)
    (local,) = study.root.glob("measurements/local/host-*")
    manifest = json.loads((local / "campaign.json").read_text())

    def share(fails, **changes):
        (local / "campaign.json").write_text(json.dumps(manifest | changes))
        assert main(["share", str(local)]) == fails
        return capsys.readouterr().err

    assert "is not finished" in share(True, finished_utc=None)
    assert "files of your own" in share(True, freeze_id=None)
    assert "Upgrade opjoule" in share(True, format_version=99)
    assert "not a plain name" in share(True, id="../../x")
    (local / "notes").symlink_to(study.root / "params.yaml")
    assert "is a link" in share(True)
    (local / "notes").unlink()
    assert not list(study.root.glob("measurements/shared/[!.]*"))
    assert "is from another freeze" in share(False, freeze_id="0123456789abcdef")
    assert study.run("git status --porcelain") == f"?? measurements/shared/{local.name}.dvc\n"


def test_sharing_a_mended_campaign_replaces_the_torn_copy_and_never_the_reverse(study):
    (local,) = study.root.glob("measurements/local/host-*")
    trials, share = local / "trials.csv", f"opjoule share measurements/local/{local.name}"
    sound, shared = trials.read_bytes(), study.root / "measurements/shared" / local.name
    trials.write_bytes(sound[:-20])
    assert "cut off" in study.run(share)
    trials.write_bytes(sound)
    study.run(f"{share}; rm -rf measurements/shared/{local.name}")
    study.run("dvc checkout measurements/shared/*.dvc")
    assert (shared / "trials.csv").read_bytes() == sound

    trials.write_bytes(sound[:-20])
    assert "that copy stays" in study.run(share, fails=True)
    assert (shared / "trials.csv").read_bytes() == sound


def test_git_clean_loses_no_campaign(study):
    study.run("opjoule measure --rig sim-pi4 --out elsewhere; opjoule share elsewhere")
    local, shared = (study.hashes(f"measurements/{kind}/*-*/**/*") for kind in ("local", "shared"))
    study.run("git clean -fdx; git add --all")
    assert not (study.root / "elsewhere").exists()
    assert study.hashes("measurements/local/*-*/**/*") == local
    study.run("opjoule share --restore")
    assert study.hashes("measurements/shared/*-*/**/*") == shared
