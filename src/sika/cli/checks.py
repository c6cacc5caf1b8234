"""The checks of `sika doctor`. Each uses the server's own parts, and none disturbs a running server."""

import asyncio
import os
import sqlite3
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NoReturn

from sika.agent.dependencies import AgentDependencies
from sika.agent.lead import LeadAgent
from sika.cli import conversation
from sika.cli.findings import Finding
from sika.cli.sandbox_checks import check_sandbox
from sika.config.defaults import HOW_TO_ADD_A_MODEL
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import ModelSettings, Settings
from sika.documents import ocr
from sika.errors import SetupError, SikaError
from sika.extensions.service import Extensions
from sika.extensions.skills.library import Skills
from sika.hosting.project import Project
from sika.models.catalog import ModelCatalog
from sika.models.connections import try_out
from sika.models.failures import ModelCallError
from sika.models.merged_stream import HttpPool
from sika.storage.database import Database
from sika.storage.home import check_pairing
from sika.storage.records import LEAD_GRAPH_ID
from sika.workspace.paths import SKILLS

_BLOCKS_START = "The server does not start until this is mended."


async def run_checks(locations: Locations, graphs: Path | None, *, with_conversation: bool) -> list[Finding]:
    """Runs every check, and returns the findings in the order of the report."""
    try:
        config = await asyncio.to_thread(LiveConfig, locations)
    except SikaError as error:
        return [Finding("FAIL", "config", str(error), "The other checks need the config. Mend it first.")]
    # First, as in the server: the project's `env` may be what a model or a tool needs.
    hosted = await asyncio.to_thread(_check_graphs, config, graphs)
    async with HttpPool.open() as http_pool:
        deps = await asyncio.to_thread(AgentDependencies.create, config, http_pool, None)
        try:
            # It imports the operator's modules, which the models may need too.
            findings = await asyncio.to_thread(_check_config, config, deps)
            checks = _check_models(config, http_pool), _check_database(config), check_sandbox(config)
            findings += chain(*await asyncio.gather(*checks, _check_mcp(deps.extensions)))
            findings += [
                _check_ocr(),
                await _check_search(config, deps),
                *_check_skills(deps.extensions.skills),
            ]
            should_talk = with_conversation and findings[0].verdict == "ok"
            talks = await _check_conversation(config, deps) if should_talk else []
        finally:
            await deps.close()
    return [*findings, *hosted, *talks]


def _unused_keys_warning(subject: str, keys: list[str]) -> list[Finding]:
    remedy = "Check their spelling, or remove them."
    return [Finding("warn", subject, f"Sika does not use {', '.join(keys)}", remedy)] if keys else []


def _check_config(config: LiveConfig, deps: AgentDependencies) -> list[Finding]:
    notices = [Finding("warn", "config", notice) for notice in config.notices]
    warnings = [*notices, *_unused_keys_warning("config", config.unknown_keys)]
    try:
        LeadAgent(config, deps)
    except SikaError as error:
        return [Finding("FAIL", "config", str(error), _BLOCKS_START), *warnings]
    return [Finding("ok", "config", str(config.path or "there is no file, so the defaults apply")), *warnings]


def _check_graphs(config: LiveConfig, path: Path | None) -> list[Finding]:
    named = config.settings.graphs
    if not (path := path or (config.locations.config_folder() / named if named else None)):
        return []
    try:
        project = Project(path, taken_names=[LEAD_GRAPH_ID])
    except SikaError as error:
        return [Finding("FAIL", "graphs", str(error), _BLOCKS_START)]
    failures = [
        Finding("FAIL", f"graph {name}", graph.problem, "Requests for it are refused until it is mended.")
        for name, graph in project.graphs.items()
        if graph.problem
    ]
    loaded = ", ".join(name for name, graph in project.graphs.items() if not graph.problem)
    warnings = _unused_keys_warning("graphs", project.unused_keys)
    return [Finding("ok", "graphs", loaded or "none is loaded"), *failures, *warnings]


async def _check_models(config: LiveConfig, http_pool: HttpPool) -> list[Finding]:
    async def call(model: ModelSettings) -> list[Finding]:
        subject = f"model {model.name}"
        try:
            warnings = await try_out(await asyncio.to_thread(ModelCatalog, [model], http_pool), model.name)
        except SikaError as error:
            details = error.details if isinstance(error, ModelCallError) else None
            return [Finding("FAIL", subject, str(error), details or "")]
        doubts = [Finding("warn", subject, warning.message) for warning in warnings]
        return [Finding("ok", subject, "it answers"), *doubts]

    groups = await asyncio.gather(*map(call, config.settings.models))
    return [*chain(*groups)] or [Finding("FAIL", "models", HOW_TO_ADD_A_MODEL)]


async def _check_conversation(config: LiveConfig, deps: AgentDependencies) -> list[Finding]:
    findings = []
    async for outcome in conversation.talk_to_models(config.settings, deps):
        subject = f"conversation with {outcome.model}"
        if outcome.refusal:
            turn, error = outcome.refusal
            findings.append(Finding("FAIL", subject, f"at {turn}: {error}", error.details or ""))
        else:
            findings.append(Finding("ok", subject, f"it took {', '.join(dict.fromkeys(outcome.turns))}"))
        if outcome.wrong:
            remedy = "The provider accepts the requests, but the model may be too weak for such work."
            wrong = ", ".join(dict.fromkeys(outcome.wrong))
            findings.append(Finding("warn", subject, f"it got wrong: {wrong}", remedy))
    return findings


class _UpgradeDueError(SetupError):
    pass


def _refuse_upgrade() -> NoReturn:
    """A check must not make a change that cannot be undone."""
    raise _UpgradeDueError("it is from an older Sika, and the next start upgrades it")


async def _check_database_servers(home: Path, settings: Settings) -> list[Finding]:
    async with Database.open(home, settings.database, _refuse_upgrade) as database:
        await database.read(check_pairing, home)
        findings = [Finding("ok", "database", database.backend.name)]
        if settings.is_cluster:
            from sika.cluster.bridge import RedisBridge

            async with (await asyncio.to_thread(RedisBridge, settings.stream_bridge, database)).relaying():
                findings.append(Finding("ok", "database", "Redis answers"))
        return findings


async def _check_database(config: LiveConfig) -> list[Finding]:
    home, settings = config.locations.home, config.settings
    try:
        await asyncio.to_thread(_require_writable, home)
        if settings.database.backend == "postgres":
            return await _check_database_servers(home, settings)
        files = await asyncio.to_thread(_verified_sqlite_files, home)
        if files:
            async with Database.open(home, settings.database, _refuse_upgrade):
                return [Finding("ok", "database", f"{', '.join(files)} in {home}")]
    except _UpgradeDueError as error:
        return [Finding("warn", "database", str(error), "Make a backup first, since there is no way back.")]
    except SikaError as error:
        return [Finding("FAIL", "database", str(error))]
    return [Finding("ok", "database", f"the first start makes it in {home}")]


def _require_writable(home: Path) -> None:
    nearest = next(folder for folder in (home, *home.parents) if os.path.exists(folder))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise SikaError(f"Sika cannot write in {nearest}. Allow that, or choose another folder with --home.")


def _verified_sqlite_files(home: Path) -> list[str]:
    files = sorted(home.glob("*.db"))
    for file in files:
        try:
            with closing(sqlite3.connect(file, timeout=30)) as connection:
                (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = str(error)
        if verdict != "ok":
            raise SikaError(f"{file}: {verdict}. Check its permissions, or restore it from a backup.")
    return [file.name for file in files]


async def _check_mcp(extensions: Extensions) -> list[Finding]:
    await extensions.refresh()
    if error := extensions.file.error:
        return [Finding("FAIL", "extensions", error, "No MCP server starts until it is mended.")]
    findings = _unused_keys_warning("extensions", extensions.unused_keys)
    for name, server in extensions.mcp.servers.items():
        await server.wait_connected(patience=None)
        if server.error:
            remedy = f"Mend its entry in {extensions.file.path.name}, or set `enabled` to false there."
            findings.append(Finding("FAIL", f"MCP server {name}", server.error, remedy))
        else:
            untried = {"disabled": "disabled", "per_user": "not tried: each user connects to it"}
            detail = untried.get(server.status, f"{len(server.tools)} tool(s)")
            findings.append(Finding("ok", f"MCP server {name}", detail))
            findings += [Finding("warn", f"MCP server {name}", warning) for warning in server.warnings]
    return findings or [Finding("ok", "MCP servers", f"there are none in {extensions.file.path}")]


async def _check_search(config: LiveConfig, deps: AgentDependencies) -> Finding:
    if not config.settings.search.by_meaning:
        return Finding("ok", "search", "by words alone")
    try:
        vector = await deps.embedder.aembed_query("Hello")
    except SikaError as error:
        return Finding(
            "warn", "search", str(error), "Search goes by words alone until search.model can be used."
        )
    return Finding(
        "ok", "search", f"by words, and by meaning with {deps.embedder.model} ({len(vector)} dimensions)"
    )


def _check_ocr() -> Finding:
    return Finding(
        "ok",
        "documents",
        "scans are read by OCR" if ocr.is_installed() else f"scans are not read: {ocr.NOT_INSTALLED}",
    )


def _check_skills(skills: Skills) -> list[Finding]:
    findings = [Finding("ok", "skills", ", ".join(skills.offered(None)) or "none is enabled")]
    for name, skill in skills.offered(None).items():
        if missing := ", ".join(map(str, skills.missing(skill))):
            remedy = "Give the sandbox what it needs, or switch the skill off."
            findings.append(
                Finding("warn", f"skill {name}", f"it needs {missing}, which the sandbox lacks", remedy)
            )
    for problem in skills.problems:
        detail = f"{skills.folder}{problem.path.removeprefix(SKILLS)}: {problem.error}"
        findings.append(
            Finding(
                "warn" if problem.has_fallback else "FAIL",
                "skill",
                detail,
                "It is left out until it is mended.",
            )
        )
    return findings
