"""The built site has no broken link, no remote resource and no scaffolding. `make docs` runs this."""

import re
from functools import cache
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

from support import REPOSITORY_ROOT

SITE_DIRECTORY = REPOSITORY_ROOT / "_docs"


@cache
def read_attributes(page_path):
    attributes, parser = [], HTMLParser()
    parser.handle_starttag = lambda _tag, tag_attributes: attributes.extend(tag_attributes)
    parser.feed(page_path.read_text(encoding="utf-8"))
    return attributes


def test_no_link_is_broken():
    page_paths, broken_links = list(SITE_DIRECTORY.rglob("*.html")), []
    for page_path in page_paths:
        links = [urlsplit(value) for name, value in read_attributes(page_path) if name in ("href", "src") and value]
        for link in (link for link in links if not link.scheme and not link.netloc):
            target_path = (page_path.parent / unquote(link.path)).resolve() if link.path else page_path
            is_missing = not target_path.exists() or target_path.suffix in (".ipynb", ".qmd")
            if is_missing or (link.fragment and ("id", unquote(link.fragment)) not in read_attributes(target_path)):
                broken_links.append(f"{page_path.relative_to(SITE_DIRECTORY)}: {link.geturl()}")
    assert broken_links == [] and (SITE_DIRECTORY / "search.json").exists()
    source_paths = [*REPOSITORY_ROOT.glob("nbs/**/*.qmd"), *REPOSITORY_ROOT.glob("nbs/**/*.ipynb")]
    assert len(page_paths) == sum(path.parent.name not in ("runs", ".ipynb_checkpoints") for path in source_paths)


def test_pages_show_no_directive_and_guides_no_assertion():
    for pattern, file_glob in [(r"^(#\| |::: ).*", "**/*.html"), (r"^(assert |set -e).*", "guides/*.html")]:
        for path in SITE_DIRECTORY.glob(file_glob):
            text = re.sub(r"<[^>]*>", "", path.read_text(encoding="utf-8"))
            assert not re.search(pattern, text, re.MULTILINE), path


def test_no_page_loads_a_remote_resource():
    remote_resource = re.compile(r"""<(?:script|img|link|iframe)\b[^>]*\b(?:src|href)=["'](?:https?:)?//[^"']*""")
    remote_import = re.compile(r"""@import\s*(?:url\()?["']?(?:https?:)?//[^"')]*""")
    for pattern, file_glob in [(remote_resource, "*.html"), (remote_import, "*.css")]:
        assert [
            url for path in SITE_DIRECTORY.rglob(file_glob) for url in pattern.findall(path.read_text("utf-8"))
        ] == []


def test_the_readme_links_to_files_that_exist():
    for name in ("README.md", "CONTRIBUTING.md"):
        links = re.findall(r"\]\(([^):#]+)[)#]", (REPOSITORY_ROOT / name).read_text(encoding="utf-8"))
        assert [link for link in links if not (REPOSITORY_ROOT / link).exists()] == []
