"""A Ray cluster and an S3 server, both started here on loopback."""

import json
import os
import subprocess
import sys

import boto3
import pytest
from helpers import RATE, ROOT, load_example, read_csv_rows, run_cli, run_cli_process, write_audio
from moto.server import ThreadedMotoServer

pytestmark = pytest.mark.slow

# Loaded by every Python process of the cluster: it records and refuses any other host.
LOOPBACK_GUARD = """
import os, socket, sys

def check_host(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "127.0.0.1", "::1", "localhost", socket.gethostname()):
        with open(os.path.join(os.path.dirname(__file__), "hosts.txt"), "a") as log:
            print(host, file=log)
        raise OSError(f"{host} is not loopback")

sys.addaudithook(check_host)
"""


@pytest.mark.timeout(900)  # Ray starts a dozen processes, which is slow on a busy machine
def test_ray_gives_local_rows_although_a_node_is_killed(tmp_path):
    for index in range(12):
        write_audio(tmp_path / f"many/{index:02}.wav", load_example()[index * RATE :][:RATE])
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_GUARD)
    python_path = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))
    stdout = subprocess.check_output(
        [sys.executable, ROOT / "tests/two_nodes.py", "many", "r.csv"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": python_path},
    )
    (replaced_at,) = json.loads(stdout.splitlines()[-1])
    assert 0 < replaced_at < 12
    assert not (tmp_path / "hosts.txt").exists()
    expected = read_csv_rows(run_cli("estimate", "many", cwd=tmp_path))
    assert read_csv_rows(tmp_path / "r.csv") == expected
    rerun = run_cli("estimate", "many", "-o", "r.csv", cwd=tmp_path)
    assert "12 file(s) were unchanged" in rerun.stderr


def test_s3_inputs_and_output(clips, tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        client = boto3.client("s3", "us-east-1", endpoint_url=url, **keys)
        client.create_bucket(Bucket="corpus")
        for clip in clips.iterdir():
            client.upload_file(str(clip), "corpus", f"audio/{clip.name}")
        client.put_object(
            Bucket="corpus", Key="lists/m.csv", Body=b"path\n../audio/hall.wav\n../audio/gone.wav\n"
        )
        settings = {
            "AWS_ENDPOINT_URL": url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "XDG_CACHE_HOME": str(tmp_path),
        }
        env = os.environ | settings | {name.upper(): value for name, value in keys.items()}
        run_cli_process("estimate", "s3://corpus/audio", "-o", "s3://corpus/r.csv", env=env)
        client.download_file("corpus", "r.csv", str(tmp_path / "r.csv"))
        listed = read_csv_rows(
            run_cli_process("estimate", "s3://corpus/lists/m.csv", env=env, status=1)
        )
    finally:
        server.stop()
    local = [
        row | {"file": row["file"].replace(str(clips), "s3://corpus/audio")}
        for row in read_csv_rows(run_cli("estimate", clips))
    ]
    assert read_csv_rows(tmp_path / "r.csv") == local
    assert (listed[0], listed[1]["status"]) == (local[0], "error")
