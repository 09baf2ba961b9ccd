"""Open edX's own LTI code, served on loopback with just enough of an LMS around it.

Usage: edx.py FOLDER. It prints the registration's values as one line of JSON, and serves until its stdin closes.
"""

import json
import socketserver
import sys
import threading
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any
from wsgiref.simple_server import WSGIServer, make_server

import django
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import include, path
from django.utils.html import format_html

COURSE = "course-v1:Labyard+Labs+2030"
LOCATION = "block-v1:Labyard+Labs+2030+type@lti_consumer+block@lab"
# By the ID that the tool is given: their name, and their role in the course.
PEOPLE = {"teacher": ("Teacher", "instructor"), "one": ("Learner One", "student"), "two": ("Learner Two", "student")}

# What the LMS's gradebook has been told, as a share of the activity's points.
gradebook: dict[str, float] = {}
urlpatterns: list[Any] = []


class Server(socketserver.ThreadingMixIn, WSGIServer):
    """A token request makes the platform fetch the tool's keys, while the browser goes on loading."""

    daemon_threads = True


def configure(url: str, folder: str) -> None:
    contrib = [f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")]
    settings.configure(
        SECRET_KEY="only for tests",
        ALLOWED_HOSTS=["localhost"],
        USE_TZ=True,
        ROOT_URLCONF=__name__,
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/edx.sqlite"}},
        INSTALLED_APPS=[*contrib, "config_models", "lti_consumer"],
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
        MIDDLEWARE=[
            # Without it, a launch is served from an earlier request's cache.
            "edx_django_utils.cache.middleware.RequestCacheMiddleware",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        LOGGING={
            "version": 1,
            "handlers": {"stderr": {"class": "logging.StreamHandler"}},
            "root": {"handlers": ["stderr"], "level": "WARNING"},
        },
        PLATFORM_NAME="Open edX",
        LMS_ROOT_URL=url,
        USAGE_ID_PATTERN=r"(?P<usage_id>[^/]+)",
        FEATURES={},
    )
    django.setup()
    call_command("migrate", verbosity=0)


def stand_in_for_the_lms() -> None:
    """The package reaches the rest of Open edX only through `compat`."""
    from django.contrib.auth import get_user_model
    from lti_consumer.models import CourseAllowPIISharingInLTIFlag
    from lti_consumer.plugin import compat, views

    block = SimpleNamespace(
        display_name="Lab",
        context_id=COURSE,
        lti_1p3_passport_id=None,
        weight=1,
        has_score=True,
        scope_ids=SimpleNamespace(usage_id=LOCATION),
        is_past_due=lambda: False,
        max_score=lambda: 1,
        set_user_module_score=lambda user, score, *_: gradebook.update({user: score}),
    )
    users = [get_user_model().objects.create(username=user) for user in PEOPLE]

    def members(_course: object) -> Mapping[int, object]:
        def member(user: Any) -> dict[str, object]:
            name, role = PEOPLE[user.username]
            return {"id": user.pk, "external_id": user.username, "name": name, "email": "", "roles": [role]}

        return {user.pk: member(user) for user in users}

    compat.load_enough_xblock = compat.load_block_as_user = lambda _: block
    compat.get_user_from_external_user_id = lambda user: user
    compat.user_has_studio_write_access = lambda *_: True
    compat.get_course_members = members
    compat.merge_course_forum_roles = lambda *_: None
    compat.nrps_pii_disallowed = lambda: False
    # This one reads the LMS's table of profiles.
    views.LtiNrpsContextMembershipViewSet.attach_external_user_ids = lambda *_: None
    CourseAllowPIISharingInLTIFlag.objects.create(course_id=COURSE, enabled=True)


def add_activity(url: str) -> dict[str, str]:
    """Adds the component and the LMS's pages around it, and gives what the tool must be told."""
    from lti_consumer import api, utils
    from lti_consumer.data import Lti1p3LaunchData
    from lti_consumer.models import LtiAgsScore, LtiConfiguration
    from opaque_keys.edx.keys import UsageKey

    config = LtiConfiguration.objects.create(
        version=LtiConfiguration.LTI_1P3,
        config_store=LtiConfiguration.CONFIG_ON_DB,
        location=UsageKey.from_string(LOCATION),
        lti_advantage_enable_nrps=True,
        lti_advantage_deep_linking_enabled=True,
    )

    def enter_tool(request: HttpRequest) -> HttpResponse:
        tool = json.loads(request.body)
        config.lti_1p3_oidc_url = tool["loginUrl"]
        config.lti_1p3_launch_url = config.lti_advantage_deep_linking_launch_url = tool["launchUrl"]
        config.save()
        config.lti_1p3_passport.lti_1p3_tool_keyset_url = tool["jwksUrl"]
        config.lti_1p3_passport.save()
        return HttpResponse()

    def course(request: HttpRequest, user: str) -> HttpResponse:
        name, role = PEOPLE[user]
        launch = Lti1p3LaunchData(
            user_id=user,
            user_role=role,
            name=name,
            config_id=config.config_id,
            resource_link_id=LOCATION,
            context_id=COURSE,
            context_title="Labs",
        )
        if "pick" in request.GET:
            start = api.get_lti_1p3_launch_start_url(launch, deep_link_launch=True)
        else:
            start = api.get_lti_1p3_content_url(launch)
        page = '<!doctype html><title>Course</title><iframe src="{}" style="width: 100%; height: 95vh"></iframe>'
        return HttpResponse(format_html(page, start))

    def grades(_request: HttpRequest) -> HttpResponse:
        scores = {score.user_id: [score.score_given, score.score_maximum] for score in LtiAgsScore.objects.all()}
        return JsonResponse({"scores": scores, "gradebook": gradebook})

    urlpatterns.extend(
        [
            path("api/", include("lti_consumer.plugin.urls")),
            path("tool", enter_tool),
            path("course/<user>", course),
            path("grades", grades),
        ]
    )
    return {
        "issuer": url,
        "client-id": config.lti_1p3_client_id,
        "deployment": "1",
        "auth-url": utils.get_lms_lti_launch_link(),
        "jwks-url": utils.get_lms_lti_keyset_link(config.passport_id),
        "token-url": utils.get_lms_lti_access_token_link(config.passport_id),
    }


def main() -> None:
    server = make_server("127.0.0.1", 0, lambda *_: [], server_class=Server)
    # By name, so that the browser takes it for another site than the tool.
    url = f"http://localhost:{server.server_port}"
    configure(url, sys.argv[1])
    stand_in_for_the_lms()
    values = add_activity(url)
    server.set_app(get_wsgi_application())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(json.dumps(values), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
