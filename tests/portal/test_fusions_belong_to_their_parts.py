import pytest

from kernels import operators
from portal import workflow
from portal.library import skill
from portal.people.roles import Role
from portal.rejections import services
from portal.search import similar
from portal.search.queries import Filters, search
from tests.kernels import example
from tests.portal.past_reviews import elsewhere, exported, person

FUSION = "add_rms_norm+quantize_fp8_groups"


@pytest.fixture
def fused(user, run, django_user_model):
    """The pinned rejection of a fusion."""
    revision = workflow.submit(example("add_rms_norm/c-fp8-groups"), user)
    run("numerics")
    reviewer = person(django_user_model, Role.REVIEWER)
    return services.pin(services.conclude(revision.rejection, reviewer, conclusion="Scales overflow."), reviewer)


def test_a_fusion_belongs_to_its_parts_and_to_what_they_fuse():
    assert operators.belongs_to(FUSION) == (FUSION, "add_rms_norm", "quantize_fp8_groups", "rms_norm")
    assert operators.belongs_to("qk_norm_rope") == ("qk_norm_rope", "qk_norm", "rope", "rms_norm")
    assert operators.belongs_to("my_own") == operators.including("my_own") == ("my_own",)
    assert "rms_norm" not in operators.including("add_rms_norm")


def test_every_filter_by_operator_has_the_fusions(fused, client):
    lessons = skill.files("")
    for operator in (FUSION, "add_rms_norm", "quantize_fp8_groups", "rms_norm", "quantize_fp8", "rope"):
        query, count = {"operator": operator}, int(operator not in ("quantize_fp8", "rope"))
        found = {
            "reviews": len(client.get("/", query).context["rows"]),
            "their CSV": len(exported(client, "/", **query)),
            "rejections": len(exported(client, "/rejections/", **query)),
            "search": len(exported(client, "/search/", kind="review", **query)),
            "API of reviews": client.get("/api/v1/reviews", query).json()["count"],
            "API of rejections": client.get("/api/v1/rejections", query).json()["count"],
            "tried before": len(similar.to_claim(operator, "")),
        }
        if operator != FUSION:
            found |= {
                "insights": len(exported(client, "/insights/", table="rejections", **query)),
                "lessons": client.get("/api/v1/lessons", query).json()["count"],
                "reading list": len(client.get("/reading-list/", query).context["lessons"]),
                "page": client.get(f"/operators/{operator}/").context["rejection_count"],
                "skill": int(f"references/lessons/{operator}.md" in lessons),
            }
        assert found == dict.fromkeys(found, count), operator


def test_a_fusion_was_tried_before_if_a_part_was(user):
    part = elsewhere(user, "Wide loads", "kv_cache_append")
    assert [each.rejection for each in similar.to_claim("rope+kv_cache_append", "")] == [part]


def test_long_fusions_that_begin_alike_are_told_apart(user):
    start = "output_projection+add_rms_norm+gated_mlp+add_rms_norm+qkv_projection"
    rejection = elsewhere(user, "Half a layer")
    rejection.operator = f"{start}+rope"
    rejection.save()
    assert [len(search("", Filters(operator=f"{start}+{last}"))) for last in ("rope", "qk_norm")] == [1, 0]
