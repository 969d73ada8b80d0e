"""Commands that inspect and control the daemon."""

import time
from contextlib import suppress

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import to_printable
from timbrel_client import Client, NotRunningError
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.options import json_option
from timbrel_client.cli.tables import print_json
from timbrel_client.shapes import Status

_POLL_INTERVAL_SECONDS = 0.2
_START_TIMEOUT_SECONDS = 10.0
_STOP_TIMEOUT_SECONDS = 30.0


@click.command()
@click.option("--wait", is_flag=True, help="Show progress until the daemon is idle.")
@json_option
@click.pass_obj
def status(client: Client, wait: bool, as_json: bool) -> None:
    """Say how far the daemon is."""
    daemon_status = _wait_until_idle(client) if wait else client.status()
    if as_json:
        print_json(daemon_status)
    else:
        click.echo(
            "\n".join(
                f"{name:<12}{to_printable(text)}"
                for name, text in _build_status_lines(daemon_status)
            )
        )
    if wait and daemon_status["retrying"]:
        raise TimbrelError("some work failed, and waits to be tried again")


@click.command()
@click.pass_obj
def pause(client: Client) -> None:
    """Stop analysing. Queries are still answered."""
    client.request("pause")
    click.echo("Paused until `timbrel resume`.", err=True)


@click.command()
@click.pass_obj
def resume(client: Client) -> None:
    """Go on analysing."""
    client.request("resume")
    click.echo("Resumed.", err=True)


@click.command()
@click.pass_obj
def reload(client: Client) -> None:
    """Have the daemon read its configuration again."""
    client.request("reload")
    click.echo("Reloaded the configuration.")


@click.command()
@click.pass_obj
def stop(client: Client) -> None:
    """Stop the daemon, and wait until it has gone."""
    import psutil

    pid = client.status()["pid"]
    with suppress(NotRunningError):
        client.request("stop")
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        # In a container, that number may be another program's.
        while "run" in process.cmdline() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise TimbrelError(f"the daemon (pid {pid}) is still running")
            time.sleep(_POLL_INTERVAL_SECONDS / 4)
    click.echo("Stopped.")


def _build_status_lines(status: Status) -> list[tuple[str, object]]:
    state = (
        "paused"
        if status["paused"]
        else "idle"
        if status["idle"]
        else status["activity"] or "working"
    )
    metric = status["metric"] or {"name": "none yet"}
    count_fields = ("indexed", "pending", "refining", "skipped", "unavailable")
    lines: list[tuple[str, object]] = [
        ("state", state),
        *((name, status.get(name)) for name in count_fields),
        ("analysed", f"{status['analysed']} since the start"),
        ("model", f"{status['recipe']} ({status['model']})" if status["model"] else "none yet"),
        *([("next model", f"{status['reencoding']} tracks to go")] if status["next_model"] else []),
        ("metric", metric["name"]),
    ]
    if auc := metric.get("auc"):
        comparison = f"held-out AUC {auc['unsupervised']:.3f}, or {auc['learned']:.3f} if learned"
        lines.append(("", comparison))
    if not status["weights"]:
        lines.append(("words", "few; `timbreld fetch` adds genres, moods and instruments"))
    if missing_names := [model["name"] for model in status["models"] if not model["present"]]:
        lines.append(("missing", f"{', '.join(missing_names)}; see `timbreld fetch`"))
    if cluster := status["cluster"]:
        lines.append(("cluster", f"{cluster['workers']} workers, {cluster['analysed']} analyses"))
    lines += [("folder", directory) for directory in status["folders"]]
    lines.append(("daemon", f"version {status['version']}, pid {status['pid']}"))
    faults = filter(None, [metric.get("problem"), *status["faults"]])
    return lines + [("fault", fault) for fault in faults]


def _wait_until_idle(client: Client) -> Status:
    """Return the status once the daemon is idle. Show progress, and faults as they occur."""
    if (status := _wait_until_started(client))["idle"]:
        return status
    from timbrel.common.progress import indexing_bar

    shown_notes: set[str] = set()
    with indexing_bar() as update_bar:
        while not status["idle"]:
            update_bar(status)
            for note in [
                *status["faults"][:3],
                *["paused until `timbrel resume`"] * status["paused"],
            ]:
                if note not in shown_notes and len(shown_notes) < 10:
                    shown_notes.add(note)
                    print_message(note, err=True)
            time.sleep(_POLL_INTERVAL_SECONDS)
            status = client.status()
    return status


def _wait_until_started(client: Client) -> Status:
    """Return the status, retrying while the daemon starts, as after `timbreld run &`."""
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(NotRunningError):
            return client.status()
        time.sleep(_POLL_INTERVAL_SECONDS)
    return client.status()
