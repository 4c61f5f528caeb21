from rest_framework.pagination import LimitOffsetPagination

from portal.core.links import absolute


class Pages(LimitOffsetPagination):
    default_limit = 50
    max_limit = 200

    def get_next_link(self) -> str | None:
        return self._public(super().get_next_link())

    def get_previous_link(self) -> str | None:
        return self._public(super().get_previous_link())

    def _public(self, link: str | None) -> str | None:
        """Rebuild a link on the portal's public URL, since behind a proxy the request does not know its scheme."""
        assert self.request
        return link and absolute(f"{self.request.path}?{link.partition('?')[2]}", self.request)
