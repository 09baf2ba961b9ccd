"""Starts, grades and ends a lab through a client that was generated from /openapi.json."""

import os
import sys

from labyard_client import AuthenticatedClient
from labyard_client.api.grading import check_step
from labyard_client.api.links import link_session
from labyard_client.api.sessions import end_session, start_session
from labyard_client.models import CheckResult, StartRequest

gateway, namespace = sys.argv[1:]
backend = AuthenticatedClient(gateway, token=os.environ["TOKEN"])

session = start_session.sync(namespace, client=backend, body=StartRequest(lab="hello", user="ada"), wait=120)
assert session.ready, session

locked = check_step.sync(namespace, session.name, "hard", client=backend)
assert locked.reason == "StepLocked", locked
passed = check_step.sync(namespace, session.name, "1", client=backend)
assert passed.result == CheckResult.PASSED, passed

link = link_session.sync(namespace, session.name, client=backend)
refused = check_step.sync(namespace, session.name, "hard", client=AuthenticatedClient(gateway, token=link.token))
assert refused.result == CheckResult.NOTYET and refused.expected == "more work", refused

ended = end_session.sync(namespace, session.name, client=backend)
assert (ended.phase, ended.score) == ("Ended", "1/2"), ended
