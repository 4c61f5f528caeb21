"""Says what a removal or a replacement would take away, for the page and the commands to ask first."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from portal.bundles import field, keys, services
from portal.bundles.exporting import check_name
from portal.bundles.format import Bundle
from portal.rejections.models import Rejection
from portal.reviews.models import Comment, Origin, Review

_COMES_BACK = "Their addresses, and your team's pins and edits, come back if you {} them again."


@dataclass(frozen=True)
class Question:
    heading: str
    verb: str
    sentences: Sequence[str]
    reviews: Sequence[Review] = ()
    lessons: Sequence[Rejection] = ()
    """The reviews and the lessons are those that would go."""


def before_removing(origin: Origin) -> Question:
    return _removal(origin.name, origin.reviews.all(), "load" if origin.is_sample else "import")


def before_removing_samples() -> Question | None:
    reviews = Review.objects.filter(origin__is_sample=True)
    return _removal("the sample history", reviews, "load") if reviews.exists() else None


def before_removing_the_field() -> Question | None:
    if not (count := field.loaded().count()):
        return None
    sentences = [f"This takes {_counted(count, 'rejection')} out of search, the operators' pages and “tried before”."]
    sentences += ["No restart or upgrade brings them back.", _COMES_BACK.format("load")]
    return Question("Remove the field's rejections?", "Remove", sentences, lessons=_lessons(field.loaded()))


def before_replacing(bundle: Bundle, name: str = "") -> Question | None:
    """Return None if importing the bundle under that name would replace nothing."""
    check_name(name := name or bundle.name)
    origin = services.origins().filter(name=name).first()
    if not origin or Origin.objects.filter(digest=bundle.digest).exists():
        return None
    coming, present = set(map(keys.of_review, bundle.reviews)), list(origin.reviews.order_by("pk"))
    going = [review for review in present if keys.of_review(review) not in coming]
    staying = len(present) - len(going)
    sentences = [
        f"This replaces {_counted(staying, 'review')} with the bundle's version, adds "
        f"{max(len(bundle.reviews) - staying, 0)} and removes {len(going)}.",
        "Those that stay keep their addresses, and your team's pins.",
    ]
    lessons = _lessons(Rejection.objects.filter(revision__review__in=going))
    return Question(f"Replace {origin}?", "Replace", sentences, going, lessons)


def _removal(name: str, reviews: QuerySet[Review], again: str) -> Question:
    rejections, found = Rejection.objects.filter(revision__review__in=reviews), list(reviews.order_by("pk"))
    comments = Comment.objects.undeleted().filter(review__in=reviews)
    what = (
        f"This removes {_counted(len(found), 'review')}, with {_counted(rejections.count(), 'rejection')}, "
        f"{_counted(comments.count(), 'comment')}, and the targets and evidence that came with them."
    )
    return Question(f"Remove {name}?", "Remove", [what, _COMES_BACK.format(again)], found, _lessons(rejections))


def _lessons(rejections: QuerySet[Rejection]) -> list[Rejection]:
    return list(rejections.filter(pinned_by__isnull=False).order_by("pk"))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
