from django.urls import include, path

from portal.targets.views import head, make, target

_head = [
    path("", head.head, name="head"),
    path("head.json", head.download, name="head-json"),
    path("<str:stem>.whl", head.wheel, name="head-wheel"),
    path("survey.json", head.raw_survey, name="survey-json"),
    path("measure", head.measure, name="measure-head"),
    path("revert/", head.revert, name="revert"),
]

urlpatterns = [
    path("", target.index, name="targets"),
    path("new/", make.make, name="make-target"),
    path("<str:name>/", target.target, name="target"),
    path("<str:name>/heads/<int:number>/", include(_head)),
]
