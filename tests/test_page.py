"""The web page on the admin port, in Chromium."""

import json
import os
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import PATIENCE_S
from harness.kafka import commit, produce, read_to_end
from harness.paths import program

LOG = "/v1/topics/t/partitions/0"
MARKUP = """"'><img src=x onerror="document.title='run'"><script>document.title='run'</script>&amp;"""

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--no-proxy-server"])


@pytest.fixture
def visit(browser):
    """Opens a broker's page. A script error, a policy violation or a request to another place fails the test."""
    contexts, trouble = [], []

    def open_page(broker, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: "Failed to load" in message.text or trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(broker.admin) or trouble.append(request.url))
        page.goto(broker.admin)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


def row(page, name):
    return page.locator(f'.partition[data-name="{name}"]')


def extent(page, name, part):
    """Where a part of a partition's bar lies, in percent."""
    style = row(page, name).locator(f".bar .{part}").evaluate("node => [node.style.left, node.style.width]")
    return tuple(round(float(share.rstrip("%"))) for share in style if share)


def add_subject(broker, subject, doc=""):
    schema = {"type": "record", "name": "Order", "doc": doc, "fields": [{"name": "id", "type": "string"}]}
    url = f"{broker.registry}/subjects/{urllib.parse.quote(subject, safe='')}/versions"
    body = json.dumps({"schema": json.dumps(schema)}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE_S).close()


def test_a_bar_shows_every_bound_and_position(start_broker, visit):
    broker = start_broker(topics=["t"])
    broker.post(f"{LOG}/append", {"count": 40})
    broker.post("/v1/clock/advance", {"ms": 1})  # An advance begins a new segment.
    broker.post(f"{LOG}/append", [{"count": 20}, {"count": 30, "transaction": "open"}])
    broker.post(f"{LOG}/watermark", {"hold": True})
    broker.post(f"{LOG}/append", {"count": 10})
    broker.post(f"{LOG}/truncate", {"before": 25})
    commit(broker, "late", "t", 5)
    page = visit(broker)
    parts = {part: extent(page, "t/0", part) for part in ("deleted", "stable", "unstable", "hidden", "segment")}
    assert parts == {"deleted": (0, 25), "stable": (25, 35), "unstable": (60, 30), "hidden": (90, 10), "segment": (40,)}
    assert (extent(page, "t/0", "start"), extent(page, "t/0", "pin.lost")) == ((25,), (5,))
    expect(row(page, "t/0").locator("dd")).to_contain_text(["25", "60", "90"])


def test_markup_from_users_stays_text(start_broker, visit):
    broker = start_broker(topics=["t"])
    produce(broker, "t", [MARKUP], config={"client.id": MARKUP}, key=MARKUP, headers={MARKUP: MARKUP})
    commit(broker, MARKUP, "t", 0)
    broker.add_fault(api="Fetch", action="hold", client_id=MARKUP)
    add_subject(broker, MARKUP, doc=MARKUP)
    page = visit(broker)
    row(page, "t/0").get_by_role("button").click()
    expect(page.locator("#records .text")).to_have_text([MARKUP, MARKUP, f"{MARKUP}: {MARKUP}"])
    for section in ("partitions", "journal", "rules", "groups", "subjects"):
        expect(page.locator(f"#{section}")).to_contain_text(MARKUP)
    assert (page.locator("img").count(), page.locator("script").count(), page.title()) == (0, 1, "lowmark")


def test_the_browser_itself_refuses_markup_from_the_script(broker, browser):
    with browser.new_context() as context:
        page = context.new_page()
        assert "default-src 'none'" in page.goto(broker.admin).headers["content-security-policy"]
        attempt = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }"
        assert "TrustedHTML" in page.evaluate(attempt)


def test_a_truncation_takes_a_click_and_a_confirmation(start_broker, visit):
    broker = start_broker(topics=["t"])
    broker.post(f"{LOG}/append", {"count": 10})
    page = visit(broker)
    row(page, "t/0").locator(".bar").click()
    expect(page.locator("#consequence")).to_contain_text("Offsets 0 to 4 will be gone")
    page.get_by_role("button", name="Cancel").click()
    row(page, "t/0").get_by_role("button").click()
    page.locator("#records tr", has=page.get_by_role("cell", name="3", exact=True)).get_by_role("button").click()
    assert broker.get(LOG)["start_offset"] == 0
    page.get_by_role("button", name="Delete records").click()
    expect(page.locator("#records tbody tr")).to_have_count(7)
    assert (broker.get(LOG)["start_offset"], extent(page, "t/0", "deleted")) == (3, (0, 30))


def test_rules_and_the_journal_are_live(start_broker, visit):
    broker = start_broker(topics=["t"])
    page = visit(broker)
    broker.add_fault(api="Produce", action="error", error="NOT_ENOUGH_REPLICAS")
    expect(page.locator("#rules")).to_contain_text("never fired")
    produce(broker, "t", [b"v"])
    expect(page.locator("#rules")).to_contain_text("1 of 1")
    expect(page.locator("#journal tr", has_text="NOT_ENOUGH_REPLICAS")).to_contain_text("rule 1")
    page.get_by_role("button", name="remove").click()
    expect(page.locator("#rules tr")).to_have_count(0)
    broker.post("/v1/reset")
    expect(page.locator("#journal tr")).to_have_count(0)
    broker.stop()
    expect(page.locator("#status")).to_have_text("The broker does not answer.")


def test_looking_does_not_wake_the_registry(durable_broker, visit):
    add_subject(durable_broker, "orders-value")
    durable_broker.crash_and_restart()
    page = visit(durable_broker)
    expect(page.locator("#subjects")).to_contain_text("has not read its log")
    assert durable_broker.get("/v1/requests") == []
    page.get_by_role("button", name="Load").click()
    expect(page.locator("#subjects")).to_contain_text("orders-value")


def test_five_thousand_partitions_are_paged_and_filtered(start_broker, visit):
    page = visit(start_broker(topics=["wide:5000"]))
    expect(page.locator("#shown")).to_have_text("1 to 50 of 5,000")
    page.get_by_role("button", name="Next").click()
    expect(row(page, "wide/99")).to_be_visible()
    expect(page.locator(".partition")).to_have_count(50)
    page.get_by_label("Filter partitions").fill("wide/4999")
    expect(page.locator(".partition")).to_contain_text(["wide/4999"])


def stage_a_working_day(broker):
    orders = "/v1/topics/orders/partitions"
    for hour in range(5):
        for partition in range(3):
            broker.post(f"{orders}/{partition}/append", {"count": 900 + 170 * ((hour + partition) % 4)})
        broker.post("/v1/topics/payments/partitions/0/append", {"count": 240, "transaction": "commit"})
        broker.post("/v1/clock/advance", {"ms": 3_600_000})
    sales = [("order-7731", "paid", 4250), ("order-7732", "new", 1899), ("order-7731", "shipped", 4250)]
    records = [{"key": k, "value": {"state": s, "cents": c}, "headers": {"source": "web"}} for k, s, c in sales]
    broker.post(f"{orders}/0/append", {"records": records, "transaction": "commit"})
    broker.post(f"{orders}/1/append", {"count": 1100, "transaction": "open"})
    broker.post(f"{orders}/2/watermark", {"hold": True})
    broker.post(f"{orders}/2/append", {"count": 700})
    broker.post(f"{orders}/1/truncate", {"before": 1070})
    broker.post(f"{orders}/2/leader", {"broker": 0})
    for group, topic, partition, offset in [
        ("billing", "orders", 0, 1400),
        ("billing", "orders", 1, 3900),
        ("billing", "orders", 2, 2800),
        ("search", "orders", 0, 5200),
        ("ledger", "payments", 0, 1205),
    ]:
        commit(broker, group, topic, offset, partition)
    for subject in ("orders-value", "payments-value"):
        add_subject(broker, subject)
    broker.add_fault(api="Produce", action="lose_reply", topic="payments")
    broker.add_fault(api="Fetch", action="truncate", topic="orders", before=2300)
    read_to_end(broker, "orders", offset=1400, config={"client.id": "billing", "auto.offset.reset": "earliest"})


def test_a_busy_broker_fits_the_window_in_light_and_dark(start_broker, visit):
    """With `LOWMARK_SCREENSHOTS=DIR` it saves pictures; `light.png` is the one in the docs."""
    broker = start_broker("--brokers", 3, topics=["orders:3", "payments"])
    stage_a_working_day(broker)
    backgrounds = set()
    for scheme, width in [("light", 1280), ("dark", 1280), ("dark", 420)]:
        page = visit(broker, color_scheme=scheme, viewport={"width": width, "height": 800})
        row(page, "orders/0").get_by_role("button").click()
        page.get_by_label("Show records from offset").fill(
            str(broker.get("/v1/topics/orders/partitions/0")["end_offset"] - 4)
        )
        page.keyboard.press("Enter")
        expect(page.locator("#records tbody tr")).to_have_count(4)
        expect(page.locator("#subjects")).to_contain_text("orders-value")
        expect(page.locator("#journal")).to_contain_text("OFFSET_OUT_OF_RANGE")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder := os.environ.get("LOWMARK_SCREENSHOTS"):
            page.mouse.move(0, 0)
            page.screenshot(path=f"{folder}/{scheme}{'' if width > 1000 else '-narrow'}.png", full_page=True)
    assert len(backgrounds) == 2
