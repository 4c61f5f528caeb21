"""The `headroom` command, and what `manage.py` calls."""

import os
import sys

from portal.core.processes import runner_command

_USAGE = """\
usage: {program} COMMAND

  up [--port N]     start the portal, its broker and a local runner
  verify DIR        run the ladder on a submission, with no portal
  submit DIR        upload a submission to a portal, and follow its run
  engine add vllm --python PATH  judge kernels in the vLLM of that environment
  import FILE...    make a submission of a KernelBench or FlashInfer Trace solution
  profile FILE      account for a PyTorch trace, or CSV from nsys or ncu
  search TEXT       search rejections, reviews, comments and articles
  knowledge ACTION  check a folder of articles, or export the catalog for coding agents
  package FILE      make a downloaded head into a wheel for vLLM and transformers
  export_reviews F  write reviews, with their evidence, to a bundle
  import_reviews F  add a bundle's reviews, as history that decides nothing here
  remove_import N   remove them again
  samples ACTION    load or remove the sample history
  controls          test the ladder itself, on every operator
  runner            take jobs from a portal on another machine
  add_runner NAME   make a token for such a runner
  remove_runner NAME  revoke its token
  backup [FILE]     write all data to one file, even while the portal runs
  restore FILE      read such a file, into SQLite or PostgreSQL
  help              list Django's own commands, such as changepassword

State is kept under HEADROOM_HOME, by default ~/.headroom."""


def main(program: str = "headroom") -> None:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_USAGE.format(program=program))
    elif arguments[0] in ("verify", "import", "controls", "runner", "profile", "engine", "package"):
        os.execve(sys.executable, *runner_command(program, *arguments))
    elif arguments[0] == "submit":
        from portal.client.command import submit
        from runner.cli.tree import run

        sys.exit(run(submit, f"{program} submit", arguments[1:]))
    else:
        from django.core.management import execute_from_command_line

        os.environ["DJANGO_SETTINGS_MODULE"] = "portal.site.settings"
        execute_from_command_line(sys.argv)


if __name__ == "__main__":
    main()
