"""What the tests of rejections, search and insights share."""

import csv
import io

from portal.people.models import Person
from portal.rejections import services
from portal.workflow import jobs
from tests.evidence import ladder_records
from tests.portal.reviewing import claim

ON_A_GPU = "rms_norm/triton"


def person(django_user_model, role):
    user = django_user_model.objects.create_user(role.name)
    Person.objects.create(user=user, role=role)
    return user


def elsewhere(user, title, operator="rms_norm", conclusion="It did not help.", **values):
    values = {"link": "https://example.org/pull/1", "cause": "other"} | values
    return services.record_from_elsewhere(user, title=title, operator=operator, conclusion=conclusion, **values)


def run_with(runner, hardware, *records):
    """Take the next job, and report a climb that ends with these made-up records."""
    attempt = claim(runner, hardware)
    revision, last = attempt.job.revision, records[-1]
    given = {record.rung: record for record in records}
    about = {"submission": revision.submission_id, "target": revision.target_name, "head": attempt.job.head}
    for record in ladder_records(last.rung, hardware=hardware, **about):
        jobs.record(
            attempt, given.get(record.rung, record).model_copy(update=about | {"environment": record.environment})
        )
    revision.refresh_from_db()
    return revision


def exported(client, url, **query):
    response = client.get(url, query | {"format": "csv"})
    return list(csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig"))))
