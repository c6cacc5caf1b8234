"""Packing a home into an archive, and restoring it."""

import gzip
import io
import os
import shutil
import sqlite3
import tarfile
from collections import deque
from contextlib import closing, suppress

import pytest
from support.backups import Told, make_home, workspace

from sika.backup.packing import back_up
from sika.backup.restoring import restore
from sika.config.locations import Locations
from sika.errors import SetupError
from sika.storage.home import server_lock
from sika.storage.sqlite import connect


def restored(archive, home):
    with archive.open("rb") as source:
        restore(source, Locations.find(home), Told(), resume_runs=False)
    return home


def names_in(folder):
    return [path.name for path in folder.iterdir()]


def rows(path, query):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(query).fetchall()


@pytest.fixture
def home(tmp_path):
    return make_home(tmp_path / "home")


@pytest.fixture
def archive(home, tmp_path):
    back_up(home, tmp_path / "backup.tar.gz", Told())
    return tmp_path / "backup.tar.gz"


def test_both_files_are_copied_as_of_one_instant(home, tmp_path, monkeypatch):
    """The writer counts in one file and then the other, as a run writes its checkpoint and then its end."""
    names, real_connect = ("checkpoints.db", "sika.db"), sqlite3.connect
    files = deque(connect(home / name) for name in names)
    for file in files:
        file.executescript("PRAGMA busy_timeout=0; CREATE TABLE tally AS SELECT 0 AS n")

    def write_then_connect(*arguments, **options):
        with suppress(sqlite3.OperationalError):  # It has to wait.
            for _ in range(4):
                files[0].executescript("UPDATE tally SET n = n + 1")
                files.rotate()
        return real_connect(*arguments, **options)

    def tallies(folder):
        return [rows(folder / name, "SELECT n FROM tally")[0][0] for name in names]

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", write_then_connect)
        back_up(home, archive := tmp_path / "b.tar.gz", Told())
    for file in files:
        file.close()
    ahead, behind = tallies(restored(archive, tmp_path / "copy"))
    assert ahead - behind in (0, 1)
    assert 0 < behind < min(tallies(home))


def test_a_thread_that_comes_or_goes_meanwhile_is_left_out_whole(home, tmp_path):
    def meanwhile():
        rows(home / "sika.db", "UPDATE threads SET thread_id = 'c' WHERE thread_id = 'b'")
        workspace(home, "b").parents[1].rename(workspace(home, "c").parents[1])

    archive = tmp_path / "b.tar.gz"
    assert back_up(home, archive, Told({"Copying sika.db": meanwhile})) == 1
    copy = restored(archive, tmp_path / "copy")
    assert rows(copy / "sika.db", "SELECT thread_id FROM threads WHERE visibility = 'listed'") == [("a",)]
    assert names_in(workspace(copy).parents[2]) == ["a"]


def test_an_agents_links_stay_links_and_an_operators_are_followed(home, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("Not in the home.")
    (home / "users").symlink_to(shutil.move(home / "users", tmp_path / "other-disk"))
    folder, odd_name = workspace(home), os.fsdecode(b"caf\xe9\n.sh")
    for name, target in {"out": outside, "up": tmp_path, "nowhere": "missing"}.items():
        (folder / name).symlink_to(target)
    (folder / odd_name).write_text("echo")
    (folder / odd_name).chmod(0o750)
    (folder / "twin").hardlink_to(folder / "notes.txt")
    os.mkfifo(folder / "pipe")
    folder.joinpath(*"d" * 120).mkdir(parents=True)

    back_up(home, archive := tmp_path / "b.tar.gz", told := Told())
    assert [remark.rpartition(": ")[2] for remark in told] == [
        "its path is too long.",
        "it is a pipe, a socket or a device.",
    ]
    assert b"Not in the home." not in gzip.decompress(archive.read_bytes())
    copy = workspace(restored(archive, tmp_path / "copy"))
    assert copy.resolve().is_relative_to(tmp_path / "copy")
    assert [(copy / name).readlink() for name in ("out", "up")] == [outside, tmp_path]
    assert (copy / "twin").read_text() == "a"
    was, now = (folder / odd_name).stat(), (copy / odd_name).stat()
    assert (now.st_mode, int(now.st_mtime)) == (was.st_mode, int(was.st_mtime))

    (tmp_path / "other-disk").rename(tmp_path / "unmounted")
    with pytest.raises(SetupError, match="Cannot read 'users'"):
        back_up(home, tmp_path / "c.tar.gz", Told())
    assert [*tmp_path.glob("c.tar*"), *tmp_path.glob(".sika-scratch*")] == []


def with_entries(*entries):
    """Adds to a sound archive. Each entry is a name, a type and a link's target."""

    def change(data):
        with tarfile.open(fileobj=(plain := io.BytesIO(gzip.decompress(data))), mode="a") as tar:
            for name, kind, target in entries:
                entry = tarfile.TarInfo(name)
                entry.type, entry.linkname = kind, target
                tar.addfile(entry)
        return gzip.compress(plain.getvalue())

    return change


DEEP = "home/users/default/threads/a/user-data/workspace"
FILE, LINK = tarfile.REGTYPE, tarfile.SYMTYPE
DAMAGE = {
    "empty": lambda data: b"",
    "not an archive": lambda data: b"Hello." * 100,
    "cut in half": lambda data: data[: len(data) // 2],
    "cut before the checksum": lambda data: data[:-8],
    "a changed byte": lambda data: (
        gzip.compress(gzip.decompress(data).replace(b"notes", b"n0tes"))[:-8] + data[-8:]
    ),
    "a path that climbs": with_entries(("home/../../escaped", FILE, "")),
    "a path outside home": with_entries(("escaped", FILE, "")),
    "a file behind a link": with_entries((f"{DEEP}/up", LINK, "../" * 8), (f"{DEEP}/up/escaped", FILE, "")),
    "a file over a link": with_entries((f"{DEEP}/up", LINK, "../" * 8 + "escaped"), (f"{DEEP}/up", FILE, "")),
    "a link for the server": with_entries(("home/secret.key", LINK, "../escaped")),
    "a hard link": with_entries((f"{DEEP}/twin", tarfile.LNKTYPE, "home/sika.db")),
}


def test_a_damaged_archive_restores_nothing(archive, tmp_path):
    for name, damage in DAMAGE.items():
        (damaged := tmp_path / "damaged").write_bytes(damage(archive.read_bytes()))
        with pytest.raises(SetupError, match="damaged, or is not a Sika backup"):
            restored(damaged, tmp_path / "copy")
        assert names_in(tmp_path / "copy") == ["server.lock"], name
    assert not (tmp_path / "escaped").exists()
    assert (workspace(restored(archive, tmp_path / "copy")) / "notes.txt").read_text() == "a"


def test_nothing_is_overwritten(home, archive, tmp_path):
    before = archive.read_bytes(), (home / "sika.db").read_bytes()
    for target, problem in (
        (archive, "exists already"),
        (home / "b", "inside the home"),
        (archive / "b", "no folder"),
    ):
        with pytest.raises(SetupError, match=problem):
            back_up(home, target, Told())
    with pytest.raises(SetupError, match="overwrites nothing"):
        restored(archive, home)
    assert (archive.read_bytes(), (home / "sika.db").read_bytes()) == before

    (home / "config.yaml").write_text("log_level: debug")
    back_up(home, archive := tmp_path / "with-config.tar.gz", Told())
    (new := tmp_path / "new").mkdir()
    (new / "config.yaml").write_text("log_level: error")
    with server_lock(new), pytest.raises(SetupError, match="Another Sika server"):
        restored(archive, new)
    assert (restored(archive, new) / "config.yaml").read_text() == "log_level: error"


def test_a_newer_schema_is_refused(home, tmp_path):
    rows(home / "sika.db", "UPDATE alembic_version SET version_num = 'future'")
    back_up(home, archive := tmp_path / "b.tar.gz", Told())
    with pytest.raises(SetupError, match="newer Sika"):
        restored(archive, tmp_path / "copy")
    assert names_in(tmp_path / "copy") == ["server.lock"]
