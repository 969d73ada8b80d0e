"""A typed client for the Timbrel daemon.

with Client() as timbrel:
    for track in timbrel.similar(["/music/a.flac"]):
        print(track["score"], track["path"])
"""

from timbrel_client.client import AsyncClient, Client
from timbrel_client.errors import (
    ClientError,
    NoReplyError,
    NotRunningError,
    RefusedError,
    TimbrelWarning,
)
from timbrel_client.shapes import Filter, Label, Seed, Status, Track

__all__ = [
    "AsyncClient",
    "Client",
    "ClientError",
    "Filter",
    "Label",
    "NoReplyError",
    "NotRunningError",
    "RefusedError",
    "Seed",
    "Status",
    "TimbrelWarning",
    "Track",
]
