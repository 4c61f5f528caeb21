"""A review on a slice of a model keeps what was measured apart from what is estimated."""

from portal import workflow
from tests.kernels import example
from tests.portal.test_pages import text


def test_a_review_on_a_slice_gives_its_gain_and_the_whole_models_estimate_apart(client, user, run):
    revision = workflow.submit(example("attention_extended/triton"), user)
    run(hardware="h100")
    page = text(client, revision.get_absolute_url())
    for words in ("A slice of 12 of the model's 24 layers", "slice</dfn>: a gain of", "In all 24 layers"):
        assert words in page
    result = client.get(f"/api/v1/reviews/{revision.review_id}/revisions/1").json()
    # Twice the calls, in a step that is less than twice as long, since the LM head stays.
    assert result["gain"]["value"] < result["whole_model_estimate"]["value"] < 2 * result["gain"]["value"] - 1


def test_a_review_on_a_whole_model_has_no_estimate(client, revision, run):
    run()
    assert "slice" not in text(client, revision.get_absolute_url())
    assert client.get(f"/api/v1/reviews/{revision.review_id}/revisions/1").json()["whole_model_estimate"] is None
