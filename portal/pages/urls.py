"""The URL of every page."""

from django.contrib.auth import views as auth
from django.urls import URLPattern, URLResolver, include, path
from django.views.generic import TemplateView

from portal.pages import attachments, audit, library, rejections, runners, sharing
from portal.pages.calculators import views as calculators
from portal.pages.imports import views as imports
from portal.pages.insights import views as insights
from portal.pages.notifications import inbox, outgoing
from portal.pages.operators import controls
from portal.pages.operators import views as operators
from portal.pages.people import account, directory, sign_in
from portal.pages.profiles import views as profiles
from portal.pages.reviews import actions, claim, comments, compare, decide, lists, review, submit, unclaimed
from portal.pages.search import views as search
from portal.pages.targets import head, make, retire, target

_revision = [
    path("", review.review, name="revision"),
    path("live", review.live, name="live"),
    path("source.zip", review.source, name="source"),
    path("change.diff", sharing.patch_diff, name="patch-diff"),
    path("<str:stem>.whl", sharing.wheel, name="revision-wheel"),
    path("evidence.json", review.raw_evidence, name="evidence"),
    path("build/<str:name>", review.built_file, name="built"),
    path("checklist", decide.checklist, name="checklist"),
    path("measure", actions.measure_again, name="measure"),
    path("narrow", actions.narrow, name="narrow"),
    path("cancel", actions.cancel, name="cancel"),
    path("run-anyway", rejections.run_anyway, name="run-anyway"),
    path("attachments/", attachments.attach, name="attach"),
    path("attachments/<int:attachment>/remove", attachments.remove, name="remove-attachment"),
]
_review: list[URLPattern | URLResolver] = [
    path("", review.review, name="review"),
    path("revise/", submit.submit, name="revise"),
    path("claim/", claim.claim, name="amend"),
    path("compare/", compare.compare, name="compare"),
    path("comments", actions.comment, name="comment"),
    path("comments/<int:first>", actions.thread, name="thread"),
    path("comments/<int:comment>/edit/", comments.edit, name="edit-comment"),
    path("comments/<int:comment>/delete/", comments.delete, name="delete-comment"),
    path("reviewers", actions.reviewers, name="reviewers"),
    path("link", actions.link, name="link"),
    path("withdraw", actions.withdraw, name="withdraw"),
    path("reopen", actions.reopen, name="reopen"),
    path("share/", sharing.share, name="share"),
    path("export.md", sharing.export, name="export"),
    path("bundle.json.gz", imports.download_review, name="review-bundle"),
    path("badge.svg", sharing.badge, name="badge"),
    path("<int:number>/", include(_revision)),
]
_head = [
    path("", head.head, name="head"),
    path("head.json", head.download, name="head-json"),
    path("<str:stem>.whl", head.wheel, name="head-wheel"),
    path("survey.json", head.raw_survey, name="survey-json"),
    path("measure", head.measure, name="measure-head"),
    path("recheck", head.recheck, name="recheck-head"),
    path("revert/", head.revert, name="revert"),
]

urlpatterns = [
    # Reviews
    path("", lists.reviews, name="reviews"),
    path("reviews/new/", submit.submit, name="submit"),
    path("reviews/claim/", claim.claim, name="file-claim"),
    path("patches/<int:pk>/", unclaimed.claim, name="claim-patch"),
    path("reviews/<int:pk>/", include(_review)),
    path("reviews/bundle.json.gz", imports.download_all, name="bundle"),
    path("reviews/imports/", imports.imports, name="imports"),
    path("reviews/imports/change", imports.change, name="change-imports"),
    path("insights/", insights.page, name="insights"),
    # Targets and runners
    path("targets/", target.index, name="targets"),
    path("targets/new/", make.make, name="make-target"),
    path("targets/<str:name>/", target.target, name="target"),
    path("targets/<str:name>/remove/", retire.remove, name="remove-target"),
    path("targets/<str:name>/archive", retire.archive, name="archive-target"),
    path("targets/<str:name>/restore", retire.restore, name="restore-target"),
    path("targets/<str:name>/heads/<int:number>/", include(_head)),
    path("runners/", runners.runners, name="runners"),
    # Search and rejections
    path("search/", search.search, name="search"),
    path("rejections/", search.rejections, name="rejections"),
    path("rejections/similar", search.tried_before, name="tried-before"),
    path("rejections/new/", rejections.record, name="record-rejection"),
    path("rejections/<int:pk>/", rejections.rejection, name="rejection"),
    path("rejections/<int:pk>/conclude/", rejections.conclude, name="conclude"),
    path("rejections/<int:pk>/delete/", rejections.delete, name="delete-rejection"),
    path("rejections/<int:pk>/pin", rejections.pin, name="pin"),
    # Operators and articles
    path("operators/", operators.index, name="operators"),
    path("operators/<str:name>/", operators.operator, name="operator"),
    path("hardware/<slug:key>/", operators.hardware, name="hardware"),
    path("models/<slug:key>/", operators.model, name="model"),
    path("reading-list/", operators.reading, name="reading-list"),
    path("controls/", controls.matrix, name="controls"),
    path("controls.json", controls.raw, name="controls-json"),
    path("knowledge/", library.index, name="knowledge"),
    path("knowledge/skill.zip", library.skill_zip, name="skill"),
    path("knowledge/<slug:slug>/", library.article, name="article"),
    path("knowledge/<slug:slug>.md", library.markdown, name="markdown"),
    # Where `../figures/NAME.svg` leads from an article's Markdown.
    path("figures/<slug:name>.svg", library.figure, name="figure"),
    path("llms.txt", library.llms, name="llms"),
    # Profiles and calculators
    path("profiles/", profiles.profiles, name="profiles"),
    path("profiles/new/", profiles.upload, name="upload-profile"),
    path("profiles/<int:pk>/", profiles.profile, name="profile"),
    path("profiles/<int:pk>/account.json", profiles.raw, name="profile-json"),
    path("profiles/<int:pk>/assign", profiles.assign, name="assign-kernels"),
    path("profiles/<int:pk>/unassign", profiles.unassign, name="unassign-kernels"),
    path("profiles/<int:pk>/delete", profiles.delete, name="delete-profile"),
    path("calculators/", TemplateView.as_view(template_name="calculators/index.html"), name="calculators"),
    path("calculators/ceiling/", calculators.ceiling, name="ceiling-calculator"),
    path("calculators/roofline/", calculators.roofline, name="roofline-calculator"),
    path("calculators/fusion/", calculators.fusion, name="fusion-calculator"),
    path("calculators/model/", calculators.model, name="model-calculator"),
    # People and their settings
    path("accounts/login/", sign_in.SignIn.as_view(), name="login"),
    path("accounts/logout/", auth.LogoutView.as_view(), name="logout"),
    path("accounts/join/<str:secret>/", sign_in.join, name="join"),
    path("accounts/sso/", sign_in.sso_start, name="sso"),
    path("accounts/sso/return/", sign_in.sso_callback, name="sso-return"),
    path("settings/", account.personal_settings, name="settings"),
    path("settings/password/", account.ChangePassword.as_view(), name="password"),
    path("settings/tokens/", account.personal_tokens, name="tokens"),
    path("settings/tokens/<int:pk>/revoke", account.revoke, name="revoke-token"),
    path("people/", directory.people, name="people"),
    path("people/<int:pk>/role", directory.change_role, name="change-role"),
    path("people/invitations/<int:pk>/withdraw", directory.withdraw, name="withdraw-invitation"),
    path("notifications/", inbox.notifications, name="notifications"),
    path("notifications/<int:pk>/", inbox.follow, name="notification"),
    path("notifications/<int:pk>/read", inbox.read, name="read-notifications"),
    path("settings/webhooks/", outgoing.all_webhooks, name="webhooks"),
    path("settings/webhooks/<int:pk>/", outgoing.webhook, name="webhook"),
    path("settings/webhooks/<int:pk>/ping", outgoing.ping, name="ping-webhook"),
    path("settings/webhooks/<int:pk>/delete", outgoing.delete, name="delete-webhook"),
    path("settings/deliveries/<int:pk>/again", outgoing.redeliver, name="redeliver"),
    path("settings/mail/", outgoing.unsent_mail, name="outgoing-mail"),
    path("settings/audit/", audit.entries, name="audit"),
]
