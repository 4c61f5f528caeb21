"""`headroom up` runs a portal."""

import click

from portal.site.startup import portal_data


@click.command(epilog="Exit status: 0 stopped, 1 cannot start, 2 usage.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The IPv4 address. See also HEADROOM_HOSTS.")
@click.option("--no-examples", is_flag=True, help="Do not add the examples, samples and field's rejections.")
@click.option("--no-runner", is_flag=True, help="Leave all jobs to runners on other machines.")
def up(port: int, host: str, no_examples: bool, no_runner: bool) -> None:
    """Migrate, then start the portal, its background tasks and a local runner. Ctrl-C stops them all."""
    with portal_data(migrate=False):  # The server migrates once it knows that no other portal is running.
        from portal.site.server import serve

        serve(host, port, with_examples=not no_examples, with_runner=not no_runner)
