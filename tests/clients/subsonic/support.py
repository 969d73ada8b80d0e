"""Runs `timbrel subsonic` as a process, and sends it Subsonic requests.

If OPENSUBSONIC_SCHEMAS names the `openapi` directory of the OpenSubsonic specification, the
bridge's JSON responses are also validated against its schemas.
"""

import http.client
import json
import os
import subprocess
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from xml.etree import ElementTree

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from support import BIN

PASSWORD = "s3cret &+%41"
XMLNS = "{http://subsonic.org/restapi}"
FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}


@cache
def load_schema(uri):
    return DRAFT202012.create_resource(json.loads(Path.from_uri(uri).read_text()))


def validate_response(method, fields):
    assert fields["openSubsonic"] is True
    assert all(isinstance(fields[name], str) for name in ("version", "type", "serverVersion"))
    assert fields["status"] == "ok" or fields["error"]["code"] in (0, 10, 40, 44, 50, 70)
    songs = [match["entry"] for match in fields.get("sonicMatch", [])]
    songs += fields.get("similarSongs", fields.get("similarSongs2", {})).get("song", [])
    assert all({"id", "isDir", "title"} <= song.keys() for song in songs)
    assert all(0 <= match["similarity"] <= 1 for match in fields.get("sonicMatch", []))
    artists = fields.get("artistInfo", fields.get("artistInfo2", {})).get("similarArtist", [])
    assert all({"id", "name"} <= artist.keys() for artist in artists)
    if schema_directory := os.environ.get("OPENSUBSONIC_SCHEMAS"):
        name = f"{method[0].upper()}{method[1:]}Response.json"
        uri = Path(schema_directory, "endpoints", method, name).resolve().as_uri()
        validator = Draft202012Validator({"$ref": uri}, registry=Registry(retrieve=load_schema))
        validator.validate({"subsonic-response": fields})


def get_titles(items):
    """Return the titles of songs, tracks or `SonicMatch` objects."""
    return [item.get("entry", item)["title"] for item in items]


class SubsonicClient:
    """A client of the bridge or of a server on a loopback `port`."""

    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=20))

    def send_request(self, http_method, path, body=None, headers=None):
        with self.connect() as connection:
            connection.request(http_method, path, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response

    def call_method(self, method, post=False, headers=None, **parameters):
        """Call `method` as the user ann. A parameter whose value is None is omitted."""
        parameters = {"u": "ann", "p": PASSWORD, "v": "1.12.0", "c": "test", **parameters}
        text = urlencode({name: value for name, value in parameters.items() if value is not None})
        if post:
            return self.send_request(
                "POST", f"/rest/{method}", text, FORM_HEADERS | (headers or {})
            )
        return self.send_request("GET", f"/rest/{method}?{text}", headers=headers)

    def get_json(self, method, **parameters):
        response = self.call_method(method, f="json", **parameters)
        return json.loads(response.body)["subsonic-response"]

    def get_xml(self, method, **parameters):
        return ElementTree.fromstring(self.call_method(method, **parameters).body)

    def get_validated(self, method, **parameters):
        """Return the fields of a response that the bridge rendered, after validating them."""
        fields = self.get_json(method, **parameters)
        validate_response(method.removesuffix(".view"), fields)
        return fields

    def get_similar_titles(self, seed_id, count=50, **parameters):
        fields = self.get_validated("getSimilarSongs", id=seed_id, count=count, **parameters)
        return get_titles(fields["similarSongs"]["song"])

    def get_nearest_titles(self, song_id, count=50, **parameters):
        """Return the strict ranking, which does not depend on earlier requests."""
        fields = self.get_validated("getSonicSimilarTracks", id=song_id, count=count, **parameters)
        return get_titles(fields["sonicMatch"])


@contextmanager
def run_bridge(upstream_url, daemon, *options):
    """Yield a client of a new bridge, with the attributes `process` and `read_log`."""
    command = [BIN / "timbrel", "--endpoint", daemon.endpoint, "subsonic", "--port", "0"]
    command += ["--upstream", upstream_url, *options]
    with (
        tempfile.NamedTemporaryFile() as log_file,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log_file, text=True) as process,
    ):
        try:
            client = SubsonicClient(urlsplit(process.stdout.readline().strip()).port)
            client.process, client.read_log = process, Path(log_file.name).read_text
            yield client
        finally:
            process.terminate()
            assert process.wait(10) == 0
        log = client.read_log()
        assert not any(word in log for word in ("s3cret", "Traceback", "fault")), log
