"""Real package managers and a real database under the default sandbox, against servers on loopback."""

import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import tempfile
import threading
import zipfile
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from split_merge.process.environment import Environment
from tests.process.conftest import NOBODY
from tests.support.act import program
from tests.support.agents import APPEND, numbered_files
from tests.support.runs import ALL, sh

pytestmark = pytest.mark.downloads


def tarball(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


# Each gives the registry's files, of which the first is the package, then the project's files and the task's keys.


def uv(url):
    wheel = {
        "dep.py": "",
        "dep-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1\n",
        "dep-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "dep-1.dist-info/RECORD": "",
    }
    name = "dep-1-py3-none-any.whl"
    registry = {name: zipped(wheel), f"{name}.metadata": wheel["dep-1.dist-info/METADATA"]}
    registry["dep/index.html"] = f'<a href="/{name}" data-core-metadata="true">{name}</a>'
    manifest = f'[project]\nname = "shop"\nversion = "1"\ndependencies = ["dep"]\n[tool.uv]\nindex-url = "{url}"\n'
    return registry, {"pyproject.toml": manifest}, {"setup": "uv sync", "check": "uv run python -m dep"}


def npm(url):
    package = tarball({"package/package.json": '{"name": "dep", "version": "1.0.0"}', "package/index.js": ""})
    manifest = {"dependencies": {"dep": f"{url}/dep.tgz"}, "scripts": {"test": "node -r dep -e 1"}}
    keys = {"setup": "npm install --no-audit --no-update-notifier", "check": "npm test --no-update-notifier"}
    return {"dep.tgz": package}, {"package.json": json.dumps(manifest)}, keys


def cargo(url):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = tarball({"dep-1.0.0/Cargo.toml": manifest.format("dep"), "dep-1.0.0/src/lib.rs": "pub fn f() {}"})
    entry = {"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    registry = {"dep/1.0.0/download": crate, "config.json": json.dumps({"dl": url}), "3/d/dep": json.dumps(entry)}
    project = {
        "Cargo.toml": manifest.format("shop") + '[dependencies]\ndep = { version = "1", registry = "own" }\n',
        ".cargo/config.toml": f'[registries.own]\nindex = "sparse+{url}/"\n',
        "src/lib.rs": "pub use dep::f;",
    }
    return registry, project, {"check": "cargo build"}


def go(url):
    module = "module example.com/dep\n"
    source = zipped({"example.com/dep@v1.0.0/go.mod": module, "example.com/dep@v1.0.0/dep.go": "package dep"})
    registry = {"example.com/dep/@v/v1.0.0.zip": source, "example.com/dep/@v/v1.0.0.mod": module}
    registry["example.com/dep/@v/v1.0.0.info"] = '{"Version": "v1.0.0"}'
    project = {
        "go.mod": "module shop\n\ngo 1.21\n\nrequire example.com/dep v1.0.0\n",
        "shop.go": 'package shop\n\nimport _ "example.com/dep"\n',
    }
    return registry, project, {"setup": f"env GOPROXY={url} GOSUMDB=off go mod tidy", "check": "go build"}


def mvn(url):
    pom = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
    parent = "<groupId>shop</groupId><artifactId>parent</artifactId><version>1</version>"
    central = f"<repositories><repository><id>central</id><url>{url}</url></repository></repositories>"
    registry = {"shop/parent/1/parent-1.pom": pom.format(f"{parent}<packaging>pom</packaging>")}
    project = {"pom.xml": pom.format(f"<parent>{parent}<relativePath/></parent><artifactId>a</artifactId>{central}")}
    return registry, project, {"check": "mvn -B validate"}


@pytest.fixture
def registry(repo):
    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("Cache-Control", "max-age=31536000, immutable")
            super().end_headers()

        def log_request(self, code, *_):
            if self.command == "GET" and code == 200:
                self.server.downloads[self.path.removeprefix("/")] += 1

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=repo.beside / "registry")) as server:
        server.downloads = Counter()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("tool", [uv, npm, cargo, go, mvn])
def test_a_run_downloads_a_package_once(repo, bwrap, registry, tool):
    program(tool.__name__)
    served, project, keys = tool(f"http://127.0.0.1:{registry.server_port}")
    repo.at(repo.beside / "registry").write(served)
    ignored = ".venv\nuv.lock\nnode_modules\npackage-lock.json\ntarget\nCargo.lock\n"
    repo.commit({**project, **numbered_files(3), ".gitignore": ignored})
    repo.env = Environment(os.environ).for_check(()) | {"TMPDIR": repo.env["TMPDIR"]}
    keys |= {"driver": "command", "command": APPEND, "include": ["*.py"], "bucket_files": 1, "retries": 0}

    result = repo.run(select=ALL, sandbox="online", **keys)

    assert (result.passed, len(result.subagents)) == (True, 3), (result.error, result.files)
    assert registry.downloads[next(iter(served))] == 1


MAVEN_PROJECT = """<project><modelVersion>4.0.0</modelVersion>
<groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
<dependencies>
  <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies>
<repositories><repository><id>central</id><url>{url}</url></repository></repositories>
<pluginRepositories><pluginRepository><id>central</id><url>{url}</url></pluginRepository></pluginRepositories>
<build><plugins>{plugins}</plugins></build>
</project>"""
JAVA_TEST = """import org.junit.*;
public class ShopTest {
    @Test public void price() { Assert.assertEquals(111, 111); }
    @Test public void tax() {}
}
"""


@pytest.mark.parametrize(
    ("edit", "verify", "said"),
    [
        ("s/111/222/g", "mvn -B test", '"after":"2 passed"'),
        ("s/@Test public void tax/@Ignore &/", "mvn -B test", "Fewer tests pass than before: 1, where 2 did"),
        ("s/111/222/g", "mvn -q test", "nothing could be compared"),
    ],
)
def test_maven_runs_its_tests_and_their_totals_are_compared(repo, bwrap, registry, edit, verify, said):
    debian = Path("/usr/share/maven-repo")
    plugins = ""
    for name in ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin"):
        jars = sorted(debian.glob(f"org/apache/maven/plugins/{name}/*/*.jar"))
        if not jars:
            pytest.skip(f"Debian's build of {name} is not installed")
        plugins += f"<plugin><artifactId>{name}</artifactId><version>{jars[0].parent.name}</version></plugin>"
    (repo.beside / "registry").symlink_to(debian)
    pom = MAVEN_PROJECT.format(url=f"http://127.0.0.1:{registry.server_port}", plugins=plugins)
    repo.commit({"pom.xml": pom, "src/test/java/ShopTest.java": JAVA_TEST, ".gitignore": "target\n"})
    repo.env["PATH"] += f":{Path(program('mvn')).parent}"
    keys = {"driver": "command", "command": ["sed", "-i", edit, "{files}"], "include": ["*.java"], "retries": 0}

    result = repo.run(select=ALL, sandbox="online", verify=verify, **keys)

    assert said in result.model_dump_json()
    assert result.passed == ("Fewer" not in said)
    assert {count for path, count in registry.downloads.items() if path.endswith(".jar")} == {1}


@pytest.fixture
def postgres():
    """The address of a database that runs beside the job, as a service container does."""
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as data:
        user = None if os.geteuid() else NOBODY
        os.chown(data, user or -1, -1)
        call = partial(subprocess.run, user=user, cwd=data, env={}, check=True, stdout=subprocess.DEVNULL)
        call([initdb, "--no-sync", "--auth=trust", "--username=shop", data])
        control = [Path(initdb).with_name("pg_ctl"), "--pgdata", data]
        call([*control, "start", "--options", f"-h 127.0.0.1 -p {port} -k {data}"])
        yield f"postgresql://shop@127.0.0.1:{port}/postgres"
        call([*control, "stop", "--mode=immediate"])


@pytest.mark.parametrize(("sandbox", "passed"), [("online", True), (True, False)])
def test_a_test_reaches_postgresql_on_loopback_unless_the_task_takes_the_network_away(
    repo, bwrap, postgres, sandbox, passed
):
    repo.change({"query.sql": "select 1 / 0"})
    keys = {"driver": "command", "command": "sed -i s/0/1/ {files}", "env": ["DATABASE_URL"], "retries": 0}
    verify = sh('psql "$DATABASE_URL" --set ON_ERROR_STOP=1 --file query.sql')

    result = repo.run(sandbox=sandbox, verify=verify, environ={"DATABASE_URL": postgres}, **keys)

    assert result.passed == passed, result.error
