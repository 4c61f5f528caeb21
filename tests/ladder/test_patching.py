import pytest

from runner.system.patching import replaced


class Base:
    @staticmethod
    def answer():
        return "original"


class Derived(Base):
    pass


@pytest.mark.parametrize("owner", [Base, Derived, Derived()])
def test_a_replaced_attribute_is_restored_exactly_after_an_error(owner):
    before = dict(vars(owner))
    with pytest.raises(LookupError, match="hook"), replaced(owner, "answer", lambda: {}["hook"]):
        owner.answer()
    assert dict(vars(owner)) == before


def test_an_attribute_that_does_not_exist_cannot_be_replaced():
    with pytest.raises(AttributeError), replaced(Base, "renamed", None):
        pass
    assert not hasattr(Base, "renamed")
