import io
import os
import re
import subprocess
import sys
import zipfile
from urllib.parse import urljoin

import pytest
import skills_ref

from kernels import submission
from knowledge import catalog
from knowledge.markup import Document
from portal.client.command import submit
from portal.library import skill
from portal.rejections import services as rejections
from portal.search import queries, receivers
from runner.cli.new import new
from runner.cli.verify import verify
from tests.articles import ARTICLE, CATALOG, replacing, team_folder
from tests.commands import command
from tests.portal.test_pages import text


@pytest.fixture
def team(tmp_path, monkeypatch):
    folder = team_folder(tmp_path / "ours", replacing("rope", "operators: [rope]"))
    monkeypatch.setenv("HEADROOM_KNOWLEDGE", str(folder))
    catalog.current.cache_clear()
    yield
    catalog.current.cache_clear()


def headroom(tmp_path, *arguments, **environment):
    line = [sys.executable, "-c", "from portal.cli import main; main()", *arguments]
    environment = os.environ | {"HEADROOM_HOME": str(tmp_path / "home")} | environment
    return subprocess.run(line, cwd=catalog.ROOT.parent, env=environment, capture_output=True, text=True)


def dead_links(folder):
    documents = {path: Document(path.read_text()) for path in folder.rglob("*.md")}
    for path, document in documents.items():
        for link in (*document.links(), *document.images()):
            name, _, anchor = link.text.partition("#")
            target = (path.parent / name).resolve() if name else path
            if name.startswith("http"):
                continue
            if not target.is_file() or (
                anchor and anchor not in [each.anchor for each in documents[target].headings()]
            ):
                yield path.name, link.text


def test_the_catalog_and_llms_txt_list_every_article_by_kind(client, team):
    page, llms = text(client, "/knowledge/"), text(client, "/llms.txt")
    for slug in catalog.articles():
        assert f'href="/knowledge/{slug}/"' in page
        assert f"/knowledge/{slug}.md" in llms
    assert "Read it before you time anything on it." in page
    assert "our-rack.md" in llms.partition("## Hardware")[2].partition("##")[0]
    for link in set(re.findall(r'href="(/(?!static|knowledge/[\w-]+/")[^"]*)"', page)):
        assert client.get(link).status_code in (200, 302), link


def test_an_article_has_contents_maths_code_a_figure_and_marked_sources(client, team):
    page = text(client, "/knowledge/our-rack/")
    for expected in (
        '<a href="#power-and-clocks">Power and clocks</a>',
        '<h2 id="power-and-clocks">',
        'href="/knowledge/ceiling/#finding-f"',
        "<mfrac>",
        '<math display="block">',
        '<span class="k">assert</span>',
        "[no link](nowhere.md) and $no maths$",
        'aria-label="The rack" tabindex="0"><svg',
        '<div class="wide" tabindex="0"><table>',
        ">Read</b>",
        ">Measured</b>",
    ):
        assert expected in page
    assert page.count("<h1") == 1


def test_the_markdown_leads_to_its_figures(client, team):
    [image] = Document(text(client, "/knowledge/our-rack.md")).images()
    assert client.get(urljoin("/knowledge/our-rack.md", image.text))["Content-Type"] == "image/svg+xml"
    assert client.get("/figures/gone.svg").status_code == 404


def test_a_teams_article_replaces_ours(client, team):
    assert text(client, "/knowledge/rope.md") == "# Ours\n"


def test_a_teams_article_is_found_with_readable_maths(team):
    receivers.catch_up()
    [found] = [hit.document for hit in queries.search("zebrafish")[:5]]
    assert found.url == "/knowledge/our-rack/"
    assert "The gain is 1/(1 − f) at most." in found.text


def test_only_the_failed_rung_links_to_its_section(client, revision, run):
    run("boundaries")
    page = text(client, revision.get_absolute_url())
    assert re.findall(r'href="/knowledge/(\S+)">What ', page) == ["verification/#boundaries"]


def test_the_zip_is_a_valid_skill_with_lessons_and_working_links(client, admin_user, team, tmp_path):
    said = {"title": "Tiles", "link": "https://example.org/1", "operator": "rms_norm", "cause": "other"}
    pinned = rejections.record_from_elsewhere(admin_user, **said, conclusion="rms_norm spills.\n# See [this](x.md)")
    rejections.pin(pinned, admin_user)
    rejections.record_from_elsewhere(admin_user, **said, conclusion="Not pinned.")
    zipfile.ZipFile(io.BytesIO(client.get("/knowledge/skill.zip").content)).extractall(tmp_path)
    folder = tmp_path / skill.NAME
    assert skills_ref.validate(folder) == []
    assert list(dead_links(folder)) == []
    assert (folder / "references/our-rack.md").read_text().startswith(ARTICLE)
    assert submission.from_folder(folder / "assets/example").manifest.operator == "rms_norm"
    lessons = Document((folder / "references/lessons/rms_norm.md").read_text())
    assert "rms_norm spills. # See [this](x.md)" in lessons.text()
    assert "Not pinned" not in lessons.text()
    assert [link.text for link in lessons.links()] == [f"http://testserver{pinned.get_absolute_url()}"]


def test_an_export_replaces_an_earlier_one_and_nothing_else(tmp_path):
    folder = skill.write(tmp_path, "")
    (folder / "references/gone.md").touch()
    command("knowledge", "export", str(tmp_path))
    assert not (folder / "references/gone.md").exists()
    (folder / "SKILL.md").write_text("Somebody else's.")
    assert "not an earlier export" in command("knowledge", "export", tmp_path, status=1)


@pytest.mark.slow
def test_the_command_exports_from_a_fresh_home(tmp_path):
    assert headroom(tmp_path, "knowledge", "export", tmp_path).stdout == f"{tmp_path / skill.NAME}\n"
    assert skills_ref.validate(tmp_path / skill.NAME) == []


@pytest.mark.slow
def test_a_dead_link_fails_the_check_and_only_warns_at_the_start(tmp_path):
    folder = team_folder(tmp_path / "ours", {"articles/our-rack.md": ARTICLE + "[a](gone.md)"})
    checked = headroom(tmp_path, "knowledge", "check", folder)
    assert (checked.returncode, checked.stdout) == (1, f"{folder}/articles/our-rack.md:20: dead link gone.md\n")
    started = headroom(tmp_path, "check", HEADROOM_KNOWLEDGE=str(folder))
    assert started.returncode == 0
    assert "dead link gone.md" in started.stderr


def test_a_broken_folder_stops_the_start_with_a_message(tmp_path):
    folder = team_folder(tmp_path / "ours", {"catalog.yaml": CATALOG.replace("hopper", "volta")})
    started = headroom(tmp_path, "search", "rack", HEADROOM_KNOWLEDGE=str(folder))
    assert started.returncode == 1
    assert started.stderr.startswith(
        f"Error: The folder in HEADROOM_KNOWLEDGE cannot be loaded:\n  {folder}/catalog.yaml: "
    )


def test_the_commands_that_agents_are_taught_exist(client):
    taught = skill.files("")["SKILL.md"].replace("\\\n", "") + text(client, "/llms.txt")
    commands = re.findall(r"headroom (new|verify|submit)\b([^`#\n]*)", taught)
    assert {"--from", "--kernel"} <= {word for _, rest in commands for word in rest.split()}
    for name, rest in commands:
        command = {"new": new, "verify": verify, "submit": submit}[name]
        assert set(re.findall(r"--[a-z-]+", rest)) <= {option for each in command.params for option in each.opts}
