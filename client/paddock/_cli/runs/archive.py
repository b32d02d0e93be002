"""A run as a .zip file (schemas/archive.md).

The reader treats the file as hostile. It unpacks nothing to disk, and checks every member first.
"""

import contextlib
import functools
import hashlib
import json
import re
import stat
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import msgpack

from ... import history, jobs
from ...codec import export, layout, packed, values
from ...codec.digest import id_of
from ...errors import NotFound
from ...history import JobRecord
from .source import PolicyDocument, Source

FORMAT, VERSION = "paddock-run", 1
MANIFEST = "manifest.json"
MOST_MEMBERS = 1_000_000
MOST_MANIFEST_BYTES = 512 << 20
# Unpacked, an archive holds at most this many times its size, and these bytes more.
MOST_RATIO, FREE_BYTES = 100, 64 << 20
_LEVEL = 1
_BLOCK = 1 << 20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)
_NONE = type(None)
# The fields of a job in the manifest that the reader uses, with their types.
_JOB_FIELDS: dict[str, tuple[type, ...]] = {
    "id": (str,),
    "iteration": (int,),
    "status": (str,),
    "ended_ms": (int, _NONE),
    "current": (bool,),
    "seed": (int, _NONE),
    "policy": (str, _NONE),
    "limits": (dict,),
    "parent": (int, _NONE),
    "makers": (list,),
    "frames": (dict,),
    "files": (dict,),
    "kept": (str, _NONE),
    "value_hash": (str, _NONE),
    "code": (str, _NONE),
    "message": (str, _NONE),
    "reply": (str, _NONE),
    "lacks": (str, _NONE),
}


class Refused(ValueError):
    """The archive is damaged, hostile or of another format."""


class _Writer:
    def __init__(self, archive: zipfile.ZipFile, source: Source) -> None:
        self._archive, self._source = archive, source
        self.members: dict[str, str] = {}
        self.frames: dict[str, dict[str, str | None]] = {}
        self.lacks: list[str] = []
        self._places = {job.entry: place for place, job in enumerate(source.jobs)}

    def add(self, name: str, content: bytes) -> str:
        if name not in self.members:
            self.members[name] = id_of(content)
            # What shrinks too well would look like a bomb to the reader.
            is_plain = len(content) > MOST_RATIO // 2 * len(zlib.compress(content, _LEVEL))
            member = zipfile.ZipInfo(name, time.localtime()[:6])
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            self._archive.writestr(
                member, content, zipfile.ZIP_STORED if is_plain else zipfile.ZIP_DEFLATED, _LEVEL
            )
        return name

    def _add_by_hash(self, folder: str, content: bytes, suffix: str = "") -> str:
        return self.add(f"{folder}/{hashlib.sha256(content).hexdigest()}{suffix}", content)

    def _add_copy(self, stem: str, table: Any) -> str | None:
        """As Parquet where pyarrow is installed and takes the table, and otherwise as CSV."""
        for suffix in (".parquet", ".csv"):
            with tempfile.TemporaryDirectory() as folder, contextlib.suppress(ValueError):
                export.writer_for(f"{folder}/copy{suffix}")(table)
                return self.add(stem + suffix, Path(f"{folder}/copy{suffix}").read_bytes())
        return None

    async def _add_frame(self, id: str) -> None:
        if id not in self.frames:
            content, stem = await self._source.frame(id), f"frames/{id.removeprefix('sha256:')}"
            copy = self._add_copy(stem, layout.decode(content))
            self.frames[id] = {"layout": self.add(f"{stem}.pdkf", content), "copy": copy}

    async def _add_file(self, content: Any) -> dict[str, Any]:
        if id := history.stored_id(content):
            return {"stored": self._add_by_hash("files", await self._source.file(id))}
        if isinstance(content, str):
            return {"text": self._add_by_hash("files", content.encode())}
        return {"bytes": self._add_by_hash("files", content)} if isinstance(content, bytes) else content

    def _readable(self, value: Any, stem: str, tables: list[str | None]) -> Any:
        """As JSON, with each table or array in a file of its own."""
        if hasattr(value, "iloc") or getattr(value, "ndim", 0) in (1, 2):
            tables.append(self._add_copy(f"{stem}-{len(tables) + 1}", value))
            return {"type": type(value).__name__, "file": tables[-1]}
        if type(value) is dict:
            return values.to_jsonable(
                {key: self._readable(item, stem, tables) for key, item in value.items()}
            )
        if type(value) is list:
            return [self._readable(item, stem, tables) for item in value]
        return values.to_jsonable(value)

    async def _add_inputs(self, job: JobRecord, folder: str) -> dict[str, Any]:
        for id in filter(None, [*(window["ref"] for window in job.frames.values()), job.kept]):
            await self._add_frame(id)
        described: dict[str, Any] = {"frames": job.frames, "kept": job.kept}
        if job.message is not None:
            rest = {name: value for name, value in job.message.items() if name not in ("code", "files")}
            described["files"] = {path: await self._add_file(each) for path, each in job.files.items()}
            described["code"] = self._add_by_hash("code", (job.code or "").encode(), ".py")
            described["params"] = self._readable(job.sent("params") or {}, f"{folder}/params", [])
            described["message"] = self.add(f"{folder}/message.msgpack", packed.join(rest))
        return described

    def _add_reply(self, job: JobRecord, folder: str) -> str | None:
        if job.reply is None:
            return None
        fields = job.read().fields
        if isinstance(fields.get("value"), ValueError):
            self.lacks.append(f"job {job.id}: its value cannot be read: {fields.pop('value')}")
        # The job chose its artifacts' names, so only their endings become part of a path.
        fields["artifacts"] = {
            name: self._add_by_hash("artifacts", content, "".join(re.findall(r"\.\w{1,8}$", name, re.ASCII)))
            for name, content in (fields.get("artifacts") or {}).items()
        }
        readable = self._readable(fields, f"{folder}/table", [])
        self.add(f"{folder}/reply.json", json.dumps(readable, indent=1).encode())
        return self.add(f"{folder}/reply.msgpack", packed.join(job.reply))

    async def add_job(self, job: JobRecord) -> dict[str, Any]:
        folder = f"jobs/{self._places[job.entry]}"
        described = dict.fromkeys(_JOB_FIELDS) | {
            "id": job.id,
            "iteration": job.iteration,
            "status": job.status,
            "ended_ms": job.ended_ms,
            "current": job.is_current,
            "seed": job.seed,
            "policy": job.policy,
            "limits": job.limits,
            "parent": self._places.get(job.parent or ""),
            "makers": [self._places[entry] for entry in job.makers if entry in self._places],
            "frames": {},
            "files": {},
            "value_hash": job.value_hash,
            "reply": self._add_reply(await self._source.complete(job), folder),
            "lacks": job.lacks,
        }
        try:
            described |= await self._add_inputs(job, folder)
        except NotFound as error:
            described["lacks"] = "; ".join(filter(None, [job.lacks, str(error)]))
        if described["lacks"]:
            self.lacks.append(f"job {job.id}: {described['lacks']}")
        return described


async def write(
    source: Source, policies: dict[str, PolicyDocument], version: str, stream: IO[bytes]
) -> list[str]:
    """Gives a line for each thing that the archive lacks."""
    with zipfile.ZipFile(stream, "w") as archive:
        writer = _Writer(archive, source)
        manifest = {
            "format": FORMAT,
            "v": VERSION,
            "paddock": version,
            "run": source.run,
            "jobs": [await writer.add_job(job) for job in source.jobs],
            "frames": writer.frames,
            "policies": {
                name: writer.add(f"policies/{name}.json", json.dumps(document, indent=1).encode())
                for name, document in policies.items()
            },
            "members": writer.members,
        }
        text = json.dumps(manifest, indent=1).encode()
        if len(writer.members) >= MOST_MEMBERS or len(text) > MOST_MANIFEST_BYTES:
            raise ValueError(f"the run is too large for one archive, which holds {MOST_MEMBERS:,} files")
        writer.add(MANIFEST, text)
    return writer.lacks


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise Refused(problem)


def _check_members(members: list[zipfile.ZipInfo], archive_bytes: int) -> None:
    _require(len(members) <= MOST_MEMBERS, f"it has over {MOST_MEMBERS:,} members")
    seen = set()
    for member in members:
        name, kind = member.orig_filename, stat.S_IFMT(member.external_attr >> 16)
        shown, parts = f"its member {name!r:.200}", name.removesuffix("/").split("/")
        is_inside = not {"", ".", ".."}.intersection(parts) and not re.search(r"[\\:\0]", name)
        _require(is_inside, f"{shown} has a path that may lead outside the archive's folder")
        _require(kind in (0, stat.S_IFREG, stat.S_IFDIR), f"{shown} is a link or a special file")
        _require(name not in seen, f"{shown} is there twice")
        _require(not member.flag_bits & 1, f"{shown} is encrypted")
        # Python cannot bound what one block of bzip2 or LZMA unpacks to.
        is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        _require(is_bounded, f"{shown} is compressed with another method than deflate")
        seen.add(name)
    total = sum(member.file_size for member in members)
    _require(
        total <= MOST_RATIO * archive_bytes + FREE_BYTES,
        f"it would unpack to {total:,} bytes, which is over {MOST_RATIO} times its size",
    )


class Archive:
    """An open archive, as a `Source`."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive = archive
        self._shared = functools.cache(self._read_shared)
        _check_members(archive.infolist(), size)
        manifest = self._manifest()
        self._members: dict[str, str] = manifest["members"]
        for name, wanted in self._members.items():
            digest = hashlib.sha256()
            for block in self._blocks(name):
                digest.update(block)
            _require(
                f"sha256:{digest.hexdigest()}" == wanted, f"its member {name!r:.200} does not match its hash"
            )
        self.run = jobs.check_name("the run", manifest["run"])
        self._layouts = {id: frame["layout"] for id, frame in manifest["frames"].items()}
        for member in set(self._layouts.values()):
            self._check_layout(member)
        self.policies = {name: self._policy(name, member) for name, member in manifest["policies"].items()}
        self.jobs = [self._job(place, job) for place, job in enumerate(manifest["jobs"])]

    def _blocks(self, name: str) -> Iterator[bytes]:
        """In blocks, since one whole read would unpack all that there is before it checks the size."""
        try:
            with self._archive.open(name) as member:
                while block := member.read(_BLOCK):
                    yield block
        except KeyError:
            raise Refused(f"it lacks its member {name!r:.200}") from None
        except (*_ZIP_ERRORS, OSError) as error:
            raise Refused(f"its member {name!r:.200} is damaged: {error}") from None

    def _read(self, name: str) -> bytes:
        _require(name in self._members, f"the manifest has no hash for {name!r:.200}")
        return b"".join(self._blocks(name))

    def _read_shared(self, name: str, kind: str) -> Any:
        """A member that many jobs may name. `_shared` holds it once."""
        content = self._read(name)
        if kind == "code":
            return msgpack.packb(content.decode())
        return content.decode() if kind == "text" else content

    def _manifest(self) -> dict[str, Any]:
        _require(MANIFEST in self._archive.namelist(), f"it has no {MANIFEST}, so it is no archive of a run")
        _require(
            self._archive.getinfo(MANIFEST).file_size <= MOST_MANIFEST_BYTES, f"its {MANIFEST} is too large"
        )
        text = b"".join(self._blocks(MANIFEST))
        try:
            manifest = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Refused(f"its {MANIFEST} is not JSON: {error}") from None
        _require(isinstance(manifest, dict) and manifest.get("format") == FORMAT, "it is no archive of a run")
        _require(
            manifest.get("v") == VERSION,
            f"it has version {manifest.get('v')!r:.20}, and this paddock reads version {VERSION}",
        )
        return manifest

    def _check_layout(self, member: str) -> None:
        try:
            layout.decode(self._read(member))
        except layout.LayoutError as error:
            raise Refused(f"its member {member!r:.200} is no frame: {error}") from None

    def _policy(self, name: str, member: str) -> PolicyDocument:
        jobs.check_name("a policy's name", name)
        _require(member == f"policies/{name}.json", f"its policy {name} is in the wrong place")
        document = json.loads(self._read(member))
        _require(isinstance(document, dict), f"its policy {name} is no JSON object")
        return document

    def _file_content(self, described: Mapping[str, str]) -> Any:
        ((kind, target),) = described.items()
        if kind == "stored":
            return {"ref": self._members[target]}
        return self._shared(target, kind) if kind in ("text", "bytes") else {"frame": target}

    def _job(self, place: int, job: dict[str, Any]) -> JobRecord:
        for name, types in _JOB_FIELDS.items():
            _require(type(job[name]) in types, f"job {place} has a wrong `{name}`")
        needed = [*job["makers"], *([] if job["parent"] is None else [job["parent"]])]
        _require(
            all(0 <= other < place for other in needed), f"job {place} needs a job that is not before it"
        )
        for id in filter(None, [*(window["ref"] for window in job["frames"].values()), job["kept"]]):
            _require(id in self._layouts, f"job {place} uses the frame {id!r:.100}, which the archive lacks")
        _require(all(0 < limit < 2**63 for limit in job["limits"].values()), f"job {place} has a wrong limit")
        # If many jobs could name one large member, a small archive could fill the memory.
        for name in ("message", "reply"):
            _require(job[name] in (None, f"jobs/{place}/{name}.msgpack"), f"job {place} has a wrong `{name}`")
        message = job["message"] and packed.split(self._read(job["message"]))
        if message is not None:
            message = {name: value for name, value in message.items() if name not in ("files", "frames")}
            message["code"] = self._shared(job["code"], "code")
        record = JobRecord(
            run=self.run,
            id=jobs.check_name("an id", job["id"]),
            iteration=job["iteration"],
            status=job["status"],
            entry=str(place),
            ended_ms=job["ended_ms"],
            is_current=job["current"],
            message=message,
            reply=job["reply"] and packed.split(self._read(job["reply"])),
            seed=job["seed"],
            policy=job["policy"],
            limits=job["limits"],
            frames=job["frames"],
            files={path: self._file_content(each) for path, each in job["files"].items()},
            parent=None if job["parent"] is None else str(job["parent"]),
            makers=[str(other) for other in job["makers"]],
            kept=job["kept"],
            value_hash=job["value_hash"],
            lacks=job["lacks"],
        )
        record.read()  # A reply of the wrong shape must not surface after some jobs have run.
        return record

    async def complete(self, job: JobRecord) -> JobRecord:
        return job

    async def frame(self, id: str) -> bytes:
        return self._read(self._layouts[id])

    async def file(self, id: str) -> bytes:
        return self._read(next(name for name, found in self._members.items() if found == id))


@contextlib.contextmanager
def open_archive(path: str) -> Iterator[Archive]:
    try:
        archive = zipfile.ZipFile(path)
    except (*_ZIP_ERRORS, ValueError) as error:
        raise Refused(f"it is no .zip file, or is cut short: {error}") from None
    with archive:
        try:
            opened = Archive(archive, Path(path).stat().st_size)
        except Refused:
            raise
        except KeyError as error:
            raise Refused(f"it is malformed: {error} is missing") from None
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise Refused(f"it is malformed: {error}") from None
        yield opened
