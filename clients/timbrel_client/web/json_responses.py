"""JSON responses. Errors have the daemon's shape, with `code` and `message`, and an HTTP status."""

import json

from aiohttp import web
from aiohttp.typedefs import Handler

from timbrel.common.escaping import to_printable
from timbrel_client import ClientError, NoReplyError, NotRunningError, RefusedError
from timbrel_client.http_server import HttpError

_STATUS_BY_ERROR_CODE = {
    "unknown_track": 404,
    "unknown_tag": 404,
    "unknown_playlist": 404,
    "exists": 409,
    "conflict": 409,
    "too_large": 413,
    "unreadable": 422,
    "failed": 502,
    "not_ready": 503,
    "busy": 503,
}


def create_json_response(value: object, status: int = 200) -> web.Response:
    """Return `value` as JSON, with printable text in place of binary paths."""
    text = json.dumps(value, separators=(",", ":"), default=to_printable)
    return web.json_response(text=text, status=status)


@web.middleware
async def convert_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Convert an `HttpError` or a `ClientError` from `handler` to a JSON response."""
    try:
        return await handler(request)
    except RefusedError as error:
        return create_json_response(error.details, _STATUS_BY_ERROR_CODE.get(error.code, 400))
    except HttpError as error:
        return _create_error_response(error, error.status, error.code)
    except NotRunningError as error:
        return _create_error_response(error, 503, "not_running")
    except NoReplyError as error:
        return _create_error_response(error, 504, "no_reply")
    except ClientError as error:
        return _create_error_response(error, 400, "bad_request")


def _create_error_response(error: Exception, status: int, code: str) -> web.Response:
    return create_json_response({"code": code, "message": str(error)}, status)
