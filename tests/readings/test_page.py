"""The trace page, in headless Chromium."""

import os
import shutil

import pytest

from nest_fast.readings.digest import digest
from nest_fast.readings.page.render import render_page
from nest_fast.rules.envelope import fact
from nest_fast.rules.wording import printable
from tests.readings.logs import MARKUP, command, emit, fulfilment, hostile, journal, knot, run, shop, written

HOW_TO_GET_IT = "needs Chromium: `apt install chromium`, or name a Chromium or Chrome program in $CHROMIUM"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM") or "chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip(HOW_TO_GET_IT)
    playwright = pytest.importorskip("playwright.sync_api", reason="needs its driver: `pip install playwright`")
    environment = {**os.environ, "LD_PRELOAD": ""}  # Chromium never starts under AddressSanitizer's runtime
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE, env=environment)


@pytest.fixture
def visit(browser, core_name, tmp_path, capsys):
    """Open the page that the command writes for a log. It must load nothing else, and raise no error."""
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    path = tmp_path / "trace.html"

    def open_page(log, *options):
        assert command(capsys, core_name, "trace", written(tmp_path, log), "--html", path, *options)[0] == 0
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert (requests, complaints) == ([path.as_uri()], [])


def test_the_picture_the_filter_and_the_tuples(core, visit):
    page = visit(shop(core))
    assert sorted(page.locator("svg .bind text:not(.caption)").all_text_contents()) == ["idle", "ship"]
    assert (page.locator("svg .knot").count(), page.locator("svg .edge").count()) == (4, 10)
    assert page.locator(".lane:visible").count() == 6

    page.get_by_label("Filter by key").fill("SHIPP")
    lane = page.locator(".lane:visible")
    assert lane.get_attribute("data-key") == "shipped"
    assert "ready ×3" in lane.inner_text()
    assert lane.locator("pre:visible").count() == 0

    lane.locator("a.offset").first.click()
    assert '"factType": "ship.done"' in lane.locator("pre:visible").inner_text()
    lane.locator(".tuple > summary").first.click()
    assert '"factType": "ordered"' in lane.locator("pre:visible").first.inner_text()

    page.get_by_label("Filter by key").fill("")
    assert page.locator(".lane:visible").count() == 6


def test_markup_stays_text(core, visit):
    page = visit(hostile(core))
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.title() == "run.jsonl · trace"
    assert page.locator(".lane .key").text_content() == printable(MARKUP)
    assert page.locator(".lane").get_attribute("data-key") == printable(MARKUP)
    assert "</pre></script><img src=x" in page.locator(".lane pre").first.text_content()
    assert page.locator("svg .knot text").first.text_content().startswith("</pre></script>")


def test_the_page_says_what_it_leaves_out(core, visit):
    knots = [knot(f"knot{n}", f"type{n}") for n in range(60)]
    facts = [fact("big", {"text": "a" * 5000}, f"k{n}") for n in range(9)]
    page = visit(run(core, *knots, *facts), "--limit", 4)
    assert page.locator(".lane").count() == 4
    text = page.locator("body").text_content()
    for remark in (
        "5 of 9 keys are left out",
        "leaves out 40 of 120 nodes",
        "20 binds and knots left out",
        "Cut short",
    ):
        assert remark in text


def test_a_key_far_down_the_page_unfolds_when_it_is_found(core, visit):
    page = visit(run(core, knot("pair", "x", "y"), *(fact("x", {}, f"k{n}") for n in range(50))))
    page.get_by_label("Filter by key").fill("k49")
    page.locator(".lane:visible a.offset").click()
    assert "waiting: lacks y" in page.locator(".lane:visible").inner_text()
    assert '"factType": "x"' in page.locator("pre:visible").inner_text()


def test_the_verdict_is_not_green_while_clews_wait(core, visit):
    verdict = visit(run(core, knot("pair", "x", "y"), fact("x"))).locator("h1 span")
    assert (verdict.inner_text(), verdict.get_attribute("class")) == ("waiting for facts", "open")


def test_expiries_and_closed_keys(core, visit):
    page = visit(fulfilment(core))
    assert {"ready ×3, expired ×1", "1 fact, closes"} <= set(page.locator("svg .caption").all_text_contents())
    assert {"1expired", "3closed", "1answered after closing"} <= set(page.locator(".tile").all_text_contents())


def test_a_cycle_is_drawn(core, visit):
    page = visit(run(core, knot("ping", "start", "pong"), emit("again", "ping", "pong")))
    assert (page.locator("svg g").count(), page.locator("svg .edge").count()) == (4, 4)


def test_a_page_has_a_budget_for_payloads(core, monkeypatch):
    monkeypatch.setattr("nest_fast.readings.page.render.PAGE_CHARACTERS", 10_000)
    monkeypatch.setattr("nest_fast.readings.digest.LISTED_OFFSETS", 100)
    log = journal(core, 200)
    page = render_page(log, digest(log), "journal")
    assert "800 tuples, of which 700 left out" in page
    assert "Left out to keep this page small" in page
    assert len(page) < 60_000 < log.wire_size
