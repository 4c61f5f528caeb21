# Who may use each route. test_access.py tries all of them as everybody, and fails on a route that is not here.
#
#   ROUTE: WHO                       only reads. In ROUTE, * stands for each <argument>
#   ROUTE: {GET: WHO, POST: WHO}     any method that is not named must change nothing
#
# WHO is anyone (visitors too, unless the portal is private), public (even then), signed_in, submitters, reviewers,
# admins, author (of the thing), author_or_admin, steering (its author and reviewers), runners or holder (of the attempt).
#
#   body     a valid one. With it, the request must change something for those who may, which proves the others' refusal
#   about    which review of world.py: eligible (the default), closed, running, held, revised, draft or surveying;
#            or which target in place of tiny-cpu: made or archived
#   query    added to the address
#   status   what those who may get, if it would look like a refusal
#   writes_on_reading   true where following a link is meant to change something
# In these, $name is a value of world.py.

/: anyone
/healthz: public
/llms.txt: anyone
/insights/: anyone
/runners/: anyone
/metrics: anyone
/search/: {GET: anyone, query: q=hostile}

/reviews/new/: {GET: submitters, POST: submitters, body: $panes}
/reviews/claim/: {GET: submitters, POST: submitters, body: $claim_form}
/patches/*/: {GET: steering, POST: steering, body: $patch_form}
/reviews/*/: anyone
/reviews/*/revise/: {GET: author, POST: author, body: $panes}
/reviews/*/claim/: {GET: author, POST: author, body: $claim_form, about: draft}
/reviews/*/compare/: {GET: anyone, about: revised}
/reviews/*/comments: {GET: signed_in, POST: submitters, body: {body: Hello}}
/reviews/*/comments/*: {GET: signed_in, POST: submitters, body: {body: Hello}}
/reviews/*/comments/*/edit/: {GET: author, POST: author, body: {body: Reworded}}
/reviews/*/comments/*/delete/: {GET: author_or_admin, POST: author_or_admin, body: {}}
/reviews/*/reviewers: {GET: signed_in, POST: steering, body: {add: $people}}
/reviews/*/link: {GET: signed_in, POST: steering, body: {url: "https://example.org/2"}}
/reviews/*/withdraw: {GET: signed_in, POST: author_or_admin, body: {}}
/reviews/*/reopen: {GET: signed_in, POST: steering, body: {}, about: closed}
/reviews/*/share/: anyone
/reviews/*/export.md: anyone
/reviews/*/badge.svg: anyone
/reviews/*/*/: anyone
/reviews/*/*/live: anyone
/reviews/*/*/source.zip: anyone
/reviews/*/*/change.diff: {GET: anyone, status: 404}
/reviews/*/*/*.whl: anyone
/reviews/*/*/evidence.json: anyone
/reviews/*/*/build/*: anyone
/reviews/*/*/checklist: {GET: signed_in, POST: reviewers, body: {action: accept}}
/reviews/*/*/measure: {GET: signed_in, POST: steering, body: {}}
/reviews/*/*/narrow: {GET: signed_in, POST: author, status: 302}
/reviews/*/*/attachments/: {GET: author, POST: author, body: $attachment}
/reviews/*/*/attachments/*/remove: {GET: signed_in, POST: author, body: {}}
/reviews/*/bundle.json.gz: anyone
/reviews/bundle.json.gz: admins
/reviews/imports/: anyone
/reviews/imports/change: {GET: admins, POST: admins, body: {remove: elsewhere, confirmed: "yes"}}
/reviews/*/*/cancel: {GET: signed_in, POST: steering, body: {}, about: running}
/reviews/*/*/run-anyway: {GET: signed_in, POST: steering, body: {reason: New driver}, about: held}

/rejections/: anyone
/rejections/similar: {POST: signed_in}
/rejections/new/: {GET: submitters, POST: submitters, body: $elsewhere}
/rejections/*/: anyone
/rejections/*/conclude/: {GET: steering, POST: steering, body: {confirm: 1}}
/rejections/*/delete/: {GET: steering, POST: steering, body: {}}
/rejections/*/pin: {GET: signed_in, POST: reviewers, body: {}}

/operators/: anyone
/operators/*/: anyone
/hardware/*/: anyone
/models/*/: anyone
/reading-list/: anyone
/controls/: anyone
/controls.json: anyone
/knowledge/: anyone
/knowledge/skill.zip: anyone
/knowledge/*/: anyone
/knowledge/*.md: anyone
/figures/*.svg: anyone
/calculators/: anyone
/calculators/ceiling/: anyone
/calculators/roofline/: anyone
/calculators/fusion/: anyone
/calculators/model/: {GET: anyone, POST: anyone}

/targets/: anyone
/targets/new/: {GET: signed_in, POST: submitters, body: $target_form}
/targets/*/: anyone
/targets/*/remove/: {GET: signed_in, POST: author_or_admin, body: {}, about: made}
/targets/*/archive: {GET: signed_in, POST: author_or_admin, body: {}, about: made}
/targets/*/restore: {GET: signed_in, POST: author_or_admin, body: {}, about: archived}
/targets/*/heads/*/: anyone
/targets/*/heads/*/head.json: anyone
/targets/*/heads/*/survey.json: anyone
/targets/*/heads/*/*.whl: anyone
/targets/*/heads/*/measure: {GET: signed_in, POST: submitters, body: {}}
/targets/*/heads/*/recheck: {GET: signed_in, POST: submitters, body: {}}
/targets/*/heads/*/revert/: {GET: admins, POST: admins, body: {reason: It broke}}

/profiles/: anyone
/profiles/new/: {GET: submitters, POST: submitters, body: {file: $trace}}
/profiles/*/: anyone
/profiles/*/account.json: anyone
/profiles/*/assign: {POST: steering, body: {kernels: 0, operator: lm_head}}
/profiles/*/unassign: {POST: steering, body: {kernels: 0}}
/profiles/*/delete: {POST: author_or_admin, body: {}}

/accounts/login/: {GET: public, POST: public}
/accounts/logout/: {POST: anyone}
/accounts/join/*/: {GET: public, POST: public, body: {username: new, password1: $password, password2: $password}}
/accounts/kept/*/: {GET: signed_in, POST: signed_in, status: 404}
/accounts/sso/: {POST: public, status: 404}
/accounts/sso/return/: {GET: public, status: 404}
/settings/: {GET: signed_in, POST: signed_in, body: {email: new@example.org}}
/settings/password/: {GET: signed_in, POST: signed_in}
/settings/tokens/: {GET: signed_in, POST: signed_in, body: {name: CI}}
/settings/tokens/*/revoke: {POST: author, body: {}}
/notifications/: signed_in
/notifications/*/: {GET: author, POST: author, writes_on_reading: true}
/notifications/*/read: {POST: signed_in}

/people/: {GET: admins, POST: admins, body: {role: 1}}
/people/*/role: {POST: admins, body: {role: 4}}
/people/invitations/*/withdraw: {POST: admins, body: {}}
/settings/webhooks/: {GET: admins, POST: admins, body: {url: "https://example.org/2"}}
/settings/webhooks/*/: {GET: admins, POST: admins, body: {url: "https://example.org/2"}}
/settings/webhooks/*/ping: {POST: admins, body: {}}
/settings/webhooks/*/delete: {POST: admins, body: {}}
/settings/deliveries/*/again: {POST: admins, body: {}}
/settings/mail/: {GET: admins, POST: admins, body: {}}
/settings/audit/: admins

/api/runner/register: {POST: runners}
/api/runner/offer: {POST: runners}
/api/runner/release: {POST: runners}
/api/runner/claim: {POST: runners, body: $job_claim}
/api/runner/attempts/*/heartbeat: {POST: holder, body: {doing: Building}}
/api/runner/attempts/*/evidence: {POST: holder, body: $evidence}
/api/runner/attempts/*/survey: {POST: holder, body: $survey, about: surveying}

/api/v1/: anyone
/api/v1/docs: anyone
/api/v1/openapi.json: anyone
/api/v1/home: anyone
/api/v1/insights: anyone
/api/v1/insights/claims: anyone
/api/v1/lessons: anyone
/api/v1/reading-list: anyone
/api/v1/operators: anyone
/api/v1/operators/*: anyone
/api/v1/search: anyone
/api/v1/tried-before: {GET: anyone, POST: signed_in}
/api/v1/rejections: {GET: anyone, POST: submitters, body: $elsewhere}
/api/v1/rejections/unconcluded: anyone
/api/v1/rejections/*: {GET: anyone, PATCH: steering, DELETE: steering, body: {conclusion: Another}}
/api/v1/rejections/*/pin: {PUT: reviewers, DELETE: reviewers, body: {}}
/api/v1/patches: {POST: submitters, body: {files: $patch_files}}
/api/v1/drafts: {POST: submitters, body: {title: An idea, operator: rms_norm, claim: $claim}}
/api/v1/reviews: {GET: anyone, POST: submitters, body: {files: $files}}
/api/v1/reviews/*: anyone
/api/v1/reviews/*/export: anyone
/api/v1/reviews/*/timeline: anyone
/api/v1/reviews/*/tried-before: anyone
/api/v1/reviews/*/pull-request: {PUT: steering, body: {pull_request: "https://example.org/2"}}
/api/v1/reviews/*/reopen: {POST: steering, body: {}, about: closed}
/api/v1/reviews/*/withdraw: {POST: author_or_admin, body: {}}
/api/v1/reviews/*/claims: {GET: anyone, POST: author, body: {title: Reworded, claim: $claim}, about: draft}
/api/v1/reviews/*/reviewers/*: {PUT: steering, DELETE: steering}
/api/v1/reviews/*/comments/*: {GET: anyone, PATCH: author, DELETE: author_or_admin, body: {body: Reworded}}
/api/v1/reviews/*/threads: {GET: anyone, POST: submitters, body: {body: Hello}}
/api/v1/reviews/*/threads/*/replies: {POST: submitters, body: {body: Hello}}
/api/v1/reviews/*/threads/*/resolve: {POST: steering}
/api/v1/reviews/*/threads/*/reopen: {POST: steering, body: {}}
/api/v1/reviews/*/revisions: {GET: anyone, POST: author, body: {files: $files}}
/api/v1/reviews/*/revisions/*: anyone
/api/v1/reviews/*/revisions/*/files: anyone
/api/v1/reviews/*/revisions/*/diff: anyone
/api/v1/reviews/*/revisions/*/attempts: anyone
/api/v1/reviews/*/revisions/*/evidence: anyone
/api/v1/reviews/*/revisions/*/compare: {GET: anyone, query: base=1}
/api/v1/reviews/*/revisions/*/blockers: anyone
/api/v1/reviews/*/revisions/*/decisions: anyone
/api/v1/reviews/*/revisions/*/repeat: {POST: steering, body: {}}
/api/v1/reviews/*/revisions/*/narrow: {POST: author, status: 409}
/api/v1/reviews/*/revisions/*/cancel: {POST: steering, body: {}, about: running}
/api/v1/reviews/*/revisions/*/run-anyway: {POST: steering, body: {reason: New driver}, about: held}
/api/v1/reviews/*/revisions/*/accept: {POST: reviewers, body: {}}
/api/v1/reviews/*/revisions/*/reject: {POST: reviewers, body: {conclusion: Too slow}}
/api/v1/reviews/*/revisions/*/checklists: anyone
/api/v1/reviews/*/revisions/*/checklists/mine: {GET: signed_in, PATCH: reviewers, body: {answers: {runs: "no"}}}
/api/v1/reviews/*/revisions/*/checklists/mine/carry-over: {POST: reviewers, body: {}, about: revised}
/api/v1/reviews/*/revisions/*/attachments: {GET: anyone, POST: author, body: $attachment}
/api/v1/reviews/*/revisions/*/attachments/*: {DELETE: author, body: {}}
/api/v1/bundle: admins
/api/v1/imports: {GET: anyone, POST: admins, body: {bundle: $bundle, name: again}}
/api/v1/imports/*: {DELETE: admins, body: {}}
/api/v1/targets: {GET: anyone, POST: submitters, body: {like: tiny-cpu, values: {name: another}}}
/api/v1/targets/*: {GET: anyone, DELETE: author_or_admin, body: {}, about: made}
/api/v1/targets/*/archive: {POST: author_or_admin, body: {}, about: made}
/api/v1/targets/*/restore: {POST: author_or_admin, body: {}, about: archived}
/api/v1/targets/*/heads: anyone
/api/v1/targets/*/heads/*: anyone
/api/v1/targets/*/heads/*/content: anyone
/api/v1/targets/*/heads/*/package: anyone
/api/v1/targets/*/heads/*/survey: {GET: anyone, POST: submitters, body: {}}
/api/v1/targets/*/heads/*/recheck: {GET: anyone, POST: submitters, body: {}}
/api/v1/targets/*/heads/*/revert: {POST: admins, body: {reason: It broke}}
/api/v1/notifications: signed_in
/api/v1/notifications/*/read: {POST: author, body: {}}
/api/v1/tokens: {GET: signed_in, POST: signed_in, body: {name: CI}}
/api/v1/tokens/*: {DELETE: author, body: {}}
/api/v1/webhooks: {GET: admins, POST: admins, body: {url: "https://example.org/2"}}
/api/v1/webhooks/*: {GET: admins, PUT: admins, PATCH: admins, DELETE: admins, body: {url: "https://example.org/2"}}
/api/v1/webhooks/*/ping: {POST: admins, body: {}}
/api/v1/webhooks/*/deliveries: admins
/api/v1/webhooks/*/deliveries/*/again: {POST: admins, body: {}}
/api/v1/audit: admins

/admin/: admins
/admin/*: {GET: admins, status: 404}
/admin/*/: admins
/admin/login/: {GET: public, POST: public}
/admin/logout/: {POST: admins}
/admin/password_change/: {GET: admins, POST: admins}
/admin/password_change/done/: admins
/admin/autocomplete/: {GET: admins, status: 403}
/admin/jsi18n/: admins
/admin/r/*/*/: {GET: admins, status: 404}
/admin/auth/group/: admins
/admin/auth/group/add/: {GET: admins, POST: admins, body: {name: Another}}
/admin/auth/group/*/: admins
/admin/auth/group/*/history/: admins
/admin/auth/group/*/change/: {GET: admins, POST: admins, body: {name: Another}}
/admin/auth/group/*/delete/: {GET: admins, POST: admins, body: {post: "yes"}}
/admin/auth/user/: admins
/admin/auth/user/add/: {GET: admins, POST: admins, body: {username: new, password1: $password, password2: $password}}
/admin/auth/user/*/: admins
/admin/auth/user/*/history/: admins
/admin/auth/user/*/change/: {GET: admins, POST: admins}
/admin/auth/user/*/password/: {GET: admins, POST: admins, body: {password1: $password, password2: $password}}
/admin/auth/user/*/delete/: {GET: admins, POST: admins, body: {post: "yes"}}
