"""The web page on the admin port, in Chromium."""

import json
import os
import signal
import threading
from base64 import b64encode
from contextlib import contextmanager

import pytest
from confluent_kafka import TopicPartition
from playwright.sync_api import expect, sync_playwright

from harness import PATIENCE_S, lowmark_binary, run_lowmark, wait_until
from harness.kafka import commit, consumer, produce, read_to_end
from harness.paths import program

LOG = "/v1/topics/t/partitions/0"
RECORDS_OF_T = "topic=t&partition=0"
AVRO = {"type": "record", "name": "Order", "fields": [{"name": "id", "type": "string"}]}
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

    def open_page(broker, view="", **options):
        options = {"viewport": {"width": 1280, "height": 1400}} | options
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: "Failed to load" in message.text or trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(broker.admin) or trouble.append(request.url))
        page.goto(f"{broker.admin}/#{view}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


def row(page, name):
    return page.locator(f'.log[data-key="{name}"]')


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def offsets(page):
    return page.locator("#records td.offset")


def newest_first(first, last):
    return [str(offset) for offset in range(last, first - 1, -1)]


def extent(page, name, part):
    """Where a part of a partition's bar lies, in percent."""
    style = row(page, name).locator(f".bar .{part}").evaluate("node => [node.style.left, node.style.width]")
    return tuple(round(float(share.rstrip("%"))) for share in style if share)


def register(broker, topic, schema=AVRO, schema_type="AVRO"):
    text = schema if isinstance(schema, str) else json.dumps(schema)
    broker.post(f"/v1/topics/{topic}/schemas/value", {"schema": text, "schema_type": schema_type})


def write(broker, topic, *records, encode=False):
    broker.post(f"/v1/topics/{topic}/records", {"records": records, "encode": encode})


def refreshes(page, route, count=2):
    """Waits until the page has asked for a route so many more times."""
    for _ in range(count):
        page.wait_for_event("response", lambda response: route in response.url)


@contextmanager
def records_arriving(broker):
    stop = threading.Event()

    def feed():
        while not stop.wait(0.05):
            broker.post(f"{LOG}/append", {"count": 5})

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        yield
    finally:
        stop.set()
        feeder.join()


def test_an_empty_broker_labels_its_addresses_and_offers_a_command_that_works(broker, visit):
    page = visit(broker, permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("#addresses dt")).to_have_text(["Kafka", "Schema registry", "gRPC", "Admin API"])
    expect(page.locator("#addresses dd")).to_have_text([broker.kafka, broker.registry, broker.rpc, broker.admin])
    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    run_lowmark(*page.evaluate("navigator.clipboard.readText()").split()[1:])
    expect(row(page, "orders/0")).to_be_visible()
    expect(page.locator("#welcome")).to_be_hidden()


def test_a_bar_shows_every_bound_and_labels_every_group(start_broker, visit):
    broker = start_broker(topics=["t"])
    broker.post(f"{LOG}/append", {"count": 40})
    broker.post("/v1/clock/advance", {"ms": 1})  # An advance begins a new segment.
    broker.post(f"{LOG}/append", [{"count": 20}, {"count": 30, "transaction": "open"}])
    broker.post(f"{LOG}/watermark", {"hold": True})
    broker.post(f"{LOG}/append", {"count": 10})
    broker.post(f"{LOG}/truncate", {"before": 25})
    commit(broker, "late", "t", 5)
    commit(broker, "later", "t", 4)
    page = visit(broker, RECORDS_OF_T + "&at=89")
    parts = [
        extent(page, "t/0", part) for part in ("deleted", "stable", "unstable", "unreplicated", "segment", "start")
    ]
    assert parts == [(0, 25), (25, 35), (60, 30), (90, 10), (40,), (25,)]
    expect(row(page, "t/0").locator("dd")).to_contain_text(["25", "60", "90"])
    expect(row(page, "t/0").locator(".tag")).to_have_text(["later 4, below the start", "late 5, below the start"])
    expect(page.locator("#groups td.lag")).to_have_text(["65", "65"])
    expect(page.locator('[data-key="0:90"]')).to_contain_text("above the watermark")
    expect(page.locator("#records .marked")).to_contain_text("not yet stable")


def test_all_three_formats_are_decoded_and_linked_to_their_schema(start_broker, visit):
    broker = start_broker(topics=["avro", "proto", "json"])
    register(broker, "avro")
    register(broker, "proto", 'syntax = "proto3"; message Order { string id = 1; }', "PROTOBUF")
    register(broker, "json", {"type": "object"}, "JSON")
    page = visit(broker)
    for topic in ("json", "proto", "avro"):
        write(broker, topic, {"value": {"id": topic}}, encode=True)
        button(page, f"{topic}/0").click()
        expect(page.locator("#records td.value .text")).to_have_text(f'{{"id":"{topic}"}}')
    register(broker, "avro", AVRO | {"doc": "the second"})
    button(page, "schema 1").click()
    assert json.loads(page.locator("#schema pre").inner_text()) == AVRO
    expect(page.locator("#schema pre")).to_contain_text('\n  "name": "Order"')
    button(page, "version 2").click()
    expect(page.locator("#schema pre")).to_contain_text("the second")


def test_a_record_is_shown_for_what_it_is_and_opens_whole(start_broker, visit):
    broker = start_broker(topics=["t"])
    large, headers = "x" * 200_000 + "end", {f"h{number}": "v" for number in range(40)}
    produce(broker, "t", [large], key=(65).to_bytes(8), headers=headers)
    broker.post(f"{LOG}/append", {"values": ["undone"], "transaction": "abort"})
    commit(broker, "billing", "t", 1)
    page = visit(broker, RECORDS_OF_T)
    expect(page.locator("#records .badge")).to_have_text(["abort marker", "aborted"])
    expect(page.locator('[data-key="0:0"] .key')).to_have_text("bytes 00 00 00 00 00 00 00 41 = 65")
    button(page, "and 37 more").click()
    expect(page.locator("#record .header")).to_have_count(40)
    assert page.locator("#record .value").text_content() == large
    expect(page.locator("#record li")).to_have_text("billing has committed past it (at 1)")


def test_a_topic_is_searched_by_key_value_or_header(start_broker, visit):
    broker = start_broker(topics=["t:2"])
    register(broker, "t")
    filler = [{"key": "other", "value": {"id": "other"}, "partition": 0}] * 30
    wanted = {"key": "k7", "value": {"id": "o-7"}, "headers": {"trace": "abc"}, "partition": 1}
    write(broker, "t", *filler, wanted, wanted | {"key": "k77", "headers": {}}, encode=True)
    page = visit(broker, RECORDS_OF_T)

    def search(text, where):
        page.get_by_label("Search the topic").fill(text)
        page.get_by_label("Search in").select_option(label=where)
        button(page, "Search").click()

    for text, where, found in [
        ("k7", "anywhere", ["1:0", "1:1"]),
        ("k7", "key is", ["1:0"]),
        ('"id":"o-7"', "value has", ["1:0", "1:1"]),
        ("trace=abc", "header is", ["1:0"]),
    ]:
        search(text, where)
        expect(offsets(page)).to_have_text(found)
    search("other", "key is")
    button(page, "Search further").click()
    expect(offsets(page)).to_have_text([f"0:{offset}" for offset in range(25, 30)])


def test_seeking_and_paging_cross_the_gaps_of_compaction(start_broker, visit):
    broker = start_broker()
    broker.post("/v1/topics", {"name": "t", "configs": {"cleanup.policy": "compact"}})
    keys = [f"first-{n}" for n in range(200)] + ["again"] * 5000 + [f"last-{n}" for n in range(9)]
    broker.post(f"{LOG}/append", {"keys": keys})
    broker.post(f"{LOG}/compact")
    page = visit(broker, RECORDS_OF_T)
    expect(offsets(page)).to_have_text(newest_first(5199, 5208) + newest_first(185, 199))
    button(page, "Older").click()
    expect(offsets(page)).to_have_text(newest_first(160, 184))
    button(page, "Newer").click()
    expect(offsets(page).first).to_have_text("5208")
    for sought, found in [(70, "70"), (3000, "5199")]:
        page.get_by_label("Go to offset").fill(str(sought))
        page.keyboard.press("Enter")
        expect(page.locator("#records .marked .offset")).to_have_text(found)
        expect(page.locator("#records .marked")).to_be_in_viewport()
    expect(page.locator("#records .remark")).to_have_text("Compaction has removed the record at offset 3000.")


def test_a_record_is_written_from_the_page(start_broker, visit):
    broker = start_broker(topics=["t"])
    register(broker, "t")
    page = visit(broker, RECORDS_OF_T)
    expect(page.locator("#subjects")).to_contain_text("t-value")
    refreshes(page, "/page/records", 3)
    button(page, "Write a record…").click()
    form = page.locator("#write-form")
    for label, text in {"Key": "k", "Value": '{"id": 7}', "Headers": "source=a=b"}.items():
        form.get_by_role("textbox", name=label).fill(text)
    button(page, "Write").click()
    expect(form.get_by_role("alert")).to_contain_text("at /id: expected a string")
    form.get_by_role("textbox", name="Value").fill('{"id": "7"}')
    button(page, "Write").click()
    expect(page.locator("#records .marked")).to_contain_text("schema 1")
    (message,) = read_to_end(broker, "t")
    assert (message.key(), message.value(), message.headers()) == (b"k", b"\0\0\0\0\1\x027", [("source", b"a=b")])
    button(page, "Write a record…").click()
    form.get_by_label("Encode").uncheck()
    button(page, "Write").click()
    expect(page.locator("#write-warning")).to_contain_text("not encoded")


def test_a_group_shows_its_members_and_its_lag_by_partition(start_broker, visit):
    broker = start_broker(topics=["t:2"])
    broker.post(f"{LOG}/append", {"count": 10})
    broker.post(f"{LOG}/truncate", {"before": 3})
    with consumer(broker, "billing", {"client.id": "worker", "auto.offset.reset": "latest"}) as member:
        member.subscribe(["t"])
        wait_until(lambda: member.poll(0.1) or member.assignment(), "an assignment")
        page = visit(broker)
        expect(page.locator("#groups td")).to_have_text(["billing", "Stable", "1", "7 · no commit"])
        button(page, "billing").click()
        expect(page.locator('#group [data-key="t/0"] td')).to_have_text(["t/0", "worker", "no commit", "10", "7"])
        expect(page.locator("#group td.partitions")).to_have_text("2")
        member.poll(0.1)
        expect(page.locator("#findings")).to_contain_text("reset to latest")


def test_markup_from_users_stays_text(start_broker, visit):
    broker = start_broker(topics=["t"])
    produce(broker, "t", [MARKUP], config={"client.id": MARKUP}, key=MARKUP, headers={MARKUP: MARKUP})
    commit(broker, MARKUP, "t", 0)
    broker.add_fault(api="Fetch", action="hold", client_id=MARKUP)
    register(broker, "t", AVRO | {"doc": "<img src=x>"})
    page = visit(broker, RECORDS_OF_T)
    expect(page.locator("#records .text")).to_have_text([MARKUP] * 4)
    button(page, MARKUP).click()
    page.get_by_label("Open record 0").click()
    for section in ("partitions", "journal", "rules", "groups", "group", "record"):
        expect(page.locator(f"#{section}")).to_contain_text(MARKUP)
    page.keyboard.press("Escape")
    button(page, "t-value").click()
    expect(page.locator("#schema")).to_contain_text("<img src=x>")
    assert (page.locator("img").count(), page.locator("script").count(), page.title()) == (0, 1, "lowmark")


def test_the_browser_itself_refuses_markup_from_the_script(broker, browser):
    with browser.new_context() as context:
        page = context.new_page()
        assert "default-src 'none'" in page.goto(broker.admin).headers["content-security-policy"]
        attempt = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }"
        assert "TrustedHTML" in page.evaluate(attempt)


def test_a_truncation_is_confirmed_against_the_log_as_it_is_now(start_broker, visit):
    broker = start_broker(topics=["t"])
    broker.post(f"{LOG}/append", {"count": 10})
    page = visit(broker, RECORDS_OF_T)
    page.get_by_label("Open record 3").click()
    button(page, "Truncate before it…").click()
    expect(page.locator("#consequence")).to_contain_text("Offsets 0 to 2 will be gone")
    broker.post(f"{LOG}/truncate", {"before": 1})
    expect(page.locator("#consequence")).to_contain_text("Offsets 1 to 2 will be gone")
    button(page, "Delete records").click()
    expect(offsets(page)).to_have_text(newest_first(3, 9))

    row(page, "t/0").locator(".bar").click()
    expect(page.locator("#consequence")).to_contain_text("Offsets 3 to 4 will be gone")
    broker.post("/v1/reset")
    broker.post(f"{LOG}/append", {"count": 10})
    button(page, "Delete records").click()
    expect(page.locator("#truncate-form .refusal")).to_contain_text("deleted and created again")
    assert broker.get(LOG)["start_offset"] == 0


def test_rules_are_added_and_removed_and_their_effects_are_listed(start_broker, visit, spawn):
    broker = start_broker(topics=["t"])
    page = visit(broker)
    button(page, "Add a rule…").click()
    form = page.locator("#rule-form")
    form.get_by_label("API").fill("Produze")
    form.get_by_label("Action").select_option("hold")
    button(page, "Add").click()
    expect(form.get_by_role("alert")).to_contain_text("Produce")
    form.get_by_label("API").fill("Produce")
    button(page, "Add").click()
    expect(page.locator("#rules")).to_contain_text("never fired")

    producer = spawn([lowmark_binary(), "produce", "t", "v", "--bootstrap", broker.kafka, "--timeout", PATIENCE_S])
    expect(page.locator("#held tbody tr")).to_contain_text("lowmark-cli")
    expect(page.locator("#findings")).to_contain_text("held request")
    page.get_by_label("Remove rule 1").click()
    expect(page.locator("#rules tr, #held tr")).to_have_count(0)
    producer.wait_for(lambda: producer.stdout, "the record to be written")

    for action in ("disconnect", "lose_reply"):
        broker.add_fault(api="Produce", action=action)
        produce(broker, "t", [b"v"])
    page.get_by_label("only errors and faults").check()
    page.get_by_label("Filter requests").fill("produce rdkafka")
    expect(page.locator("#journal td.result")).to_have_text(["reply lost", "disconnected"])
    broker.post("/v1/reset")
    expect(page.locator("#journal tr")).to_have_count(0)


def test_a_hit_is_found_under_thousands_of_later_requests(start_broker, visit):
    broker = start_broker(topics=["t", "wide:3000"])
    broker.add_fault(api="Produce", action="error", error="NOT_ENOUGH_REPLICAS")
    produce(broker, "t", [b"v"])

    def fill_journal():
        with consumer(broker) as reader:
            reader.offsets_for_times([TopicPartition("wide", index, -1) for index in range(3000)], PATIENCE_S)

    fill_journal()
    page = visit(broker)
    button(page, "1 of 1").click()
    expect(page.locator("#journal td.result")).to_have_text(["NOT_ENOUGH_REPLICAS"])
    while broker.get("/v1/requests?fault=1"):
        fill_journal()
        refreshes(page, "/page/requests")
    expect(page.locator("#journal td.result")).to_have_text(["NOT_ENOUGH_REPLICAS"])


def test_the_keyboard_reaches_a_record_and_keeps_its_place_while_records_arrive(start_broker, visit):
    broker = start_broker(topics=["t"])
    with records_arriving(broker):
        page = visit(broker)
        button(page, "t/0").focus()
        refreshes(page, "/page/partitions")
        page.keyboard.press("Enter")
        expect(offsets(page)).to_have_count(25)
        while not page.locator("#records .link:focus").count():
            page.keyboard.press("Tab")
        focused = page.locator(":focus").inner_text()
        refreshes(page, "/page/records", 3)
        page.keyboard.press("Enter")
        expect(page.locator("#record h2")).to_have_text(f"t/0 at {focused}")
        page.keyboard.press("Escape")
        expect(page.locator(":focus")).to_have_text(focused)
        button(page, "Latest").focus()
        expect(page.get_by_label(f"Open record {focused}", exact=True)).to_have_count(0)


def test_a_selection_and_a_slow_click_survive_while_records_arrive(start_broker, visit):
    broker = start_broker(topics=["t"])
    with records_arriving(broker):
        page = visit(broker, RECORDS_OF_T)
        expect(offsets(page)).to_have_count(25)
        page.locator("#records td.value .text").first.select_text()
        selected = page.evaluate("String(getSelection())")
        refreshes(page, "/page/records", 3)
        assert page.evaluate("String(getSelection())") == selected != ""

        page.locator("#records .link").first.hover()
        page.mouse.down()
        pressed = page.locator("#records .link:active").inner_text()
        refreshes(page, "/page/records")
        page.mouse.up()
        expect(page.locator("#record h2")).to_have_text(f"t/0 at {pressed}")


def test_the_link_holds_the_view(start_broker, visit):
    broker = start_broker(topics=["t", "other", "_schemas_of_mine"])
    broker.post(f"{LOG}/append", {"count": 100})
    register(broker, "t")
    page = visit(broker)
    expect(page.locator(".log .link")).to_have_text(["_schemas_of_mine/0", "other/0", "t/0"])
    page.get_by_label("Filter partitions").fill("t/0")
    button(page, "t/0").click()
    button(page, "Older").click()
    page.get_by_label("Open record 60").click()
    shared = visit(broker, page.url.partition("#")[2])
    expect(shared.locator("#record h2")).to_have_text("t/0 at 60")
    expect(offsets(shared)).to_have_text(newest_first(50, 74))
    expect(shared.locator("#filter")).to_have_value("t/0")


def test_a_failed_load_leaves_no_other_partitions_records_on_screen(start_broker, visit):
    broker = start_broker(topics=["t:2"])
    broker.post(f"{LOG}/append", {"count": 3})
    page = visit(broker, RECORDS_OF_T)
    expect(offsets(page)).to_have_count(3)
    page.route("**/page/records?*", lambda route: route.abort())
    button(page, "t/1").click()
    expect(page.locator("#records")).to_have_text("The broker does not answer.")
    expect(button(page, "Truncate…")).to_be_disabled()


def test_the_page_outlasts_a_paused_broker_and_a_held_registry(start_broker, visit):
    broker = start_broker(topics=["t"])
    register(broker, "t")
    write(broker, "t", {"value": {"id": "a"}}, encode=True)
    hold = broker.add_fault(api="*", topic="_schemas", action="hold", times=0)
    page = visit(broker, RECORDS_OF_T)
    broker.wait_for_hits(hold)
    expect(page.locator("#records td.value .text")).to_have_text(['{"id":"a"}'])
    os.kill(broker.pid, signal.SIGSTOP)
    try:
        expect(page.locator("#status")).to_have_text("The broker does not answer.")
        expect(page.locator("#records")).to_have_class("stale")
    finally:
        os.kill(broker.pid, signal.SIGCONT)
    broker.post(f"{LOG}/append", {"records": [{"value": "\0\0\0\0\x09?"}]})
    expect(page.locator("#records td.value").first).to_contain_text("no schema 9")
    expect(page.locator("#status")).to_contain_text("version")


def test_the_page_opens_with_a_password_in_its_address(start_broker, browser):
    broker = start_broker(topics=["t"], settings={"sasl.users": "alice:secret"})
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(broker.admin.replace("//", "//alice:secret@"))
        button(page, "t/0").click()
        expect(page.locator("#records")).to_have_text("No records here.")


def test_looking_does_not_wake_the_registry(durable_broker, visit):
    register(durable_broker, "t")
    write(durable_broker, "t", {"value": {"id": "a"}}, encode=True)
    durable_broker.crash_and_restart()
    page = visit(durable_broker, RECORDS_OF_T)
    expect(page.locator("#subjects")).to_contain_text("has not read its log")
    expect(page.locator("#records")).to_contain_text("Not decoded")
    assert durable_broker.get("/v1/requests") == []
    button(page, "Load").click()
    expect(page.locator("#subjects")).to_contain_text("t-value")
    expect(page.locator("#records td.value .text")).to_have_text(['{"id":"a"}'])


def test_a_refresh_costs_one_screenful_with_ten_thousand_partitions(start_broker, visit):
    names = [f"topic-{number:03}" for number in range(500)]
    broker = start_broker(topics=[f"{name}:20" for name in names])
    commits = [{"topic": name, "partition": index, "offset": 0} for name in names for index in range(20)]
    broker.post("/v1/groups/all/offsets", {"offsets": commits})
    page = visit(broker, "group=all")
    expect(page.locator("#partitions .shown")).to_have_text("1 to 50 of 10,000")
    page.locator("#partitions").get_by_role("button", name="Next").click()
    expect(row(page, "topic-004/19")).to_be_visible()
    expect(page.locator("#group .shown")).to_have_text("1 to 50 of 10,000")
    page.get_by_label("Filter partitions").fill("499/7")
    expect(page.locator(".log .link")).to_have_text(["topic-499/7"])
    sizes = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.decodedBodySize)")
    assert 10_000 < max(sizes) < 25_000


def stage_a_working_day(broker):
    orders = "/v1/topics/orders/partitions"
    for hour in range(5):
        for partition in range(3):
            broker.post(f"{orders}/{partition}/append", {"count": 900 + 170 * ((hour + partition) % 4)})
        broker.post("/v1/clock/advance", {"ms": 3_600_000})
    fields = [
        {"name": name, "type": kind} for name, kind in {"id": "string", "state": "string", "cents": "long"}.items()
    ]
    register(broker, "orders", AVRO | {"fields": fields})
    register(broker, "invoices", 'syntax = "proto3"; message Invoice { string id = 1; int64 cents = 2; }', "PROTOBUF")

    def invoices(*sales):
        """The sales in the wire format: the schema's id, the first message type, and its two fields."""
        values = [b"\0\0\0\0\2\0\n\6%b\x10%b" % (key.encode(), cents) for key, cents in sales]
        keyed = zip(sales, values, strict=True)
        return [
            {"key": key, "value_base64": b64encode(value).decode(), "headers": {"source": "billing"}}
            for (key, _), value in keyed
        ]

    batches = [
        {"records": invoices(("o-7731", b"\x9a\x21"), ("o-7732", b"\xeb\x0e")), "transaction": "commit"},
        {"records": invoices(("o-7733", b"\xb4\x4d")), "transaction": "abort"},
    ]
    broker.post("/v1/topics/invoices/partitions/0/append", batches)
    broker.post(f"{orders}/1/append", {"count": 1100, "transaction": "open"})
    broker.post(f"{orders}/2/watermark", {"hold": True})
    broker.post(f"{orders}/2/append", {"count": 700})
    broker.post(f"{orders}/1/truncate", {"before": 1070})
    for group, topic, partition, offset in [
        ("billing", "orders", 0, 1400),
        ("billing", "orders", 1, 3900),
        ("billing", "orders", 2, 2800),
        ("search", "orders", 0, 5200),
        ("ledger", "invoices", 0, 2),
    ]:
        commit(broker, group, topic, offset, partition)
    broker.add_fault(api="Produce", action="lose_reply", topic="invoices")
    broker.add_fault(api="Fetch", action="truncate", topic="orders", before=2300)
    read_to_end(broker, "orders", offset=1400, config={"client.id": "billing", "auto.offset.reset": "earliest"})


def test_a_busy_broker_fits_the_window_in_light_and_dark(start_broker, visit):
    """With `LOWMARK_SCREENSHOTS=DIR` it saves pictures; `light-1280.png` is the one in the docs."""
    broker = start_broker(topics=["orders:3", "invoices"])
    stage_a_working_day(broker)
    backgrounds = set()
    for scheme, width in [("light", 1280), ("dark", 390)]:
        view = "topic=invoices&partition=0&requests=fetch"
        page = visit(broker, view, color_scheme=scheme, viewport={"width": width, "height": 800})
        expect(page.locator("#records")).to_contain_text('{"id":"o-7731","cents":4250}')
        expect(page.locator("#subjects")).to_contain_text("orders-value")
        expect(page.locator("#groups")).to_contain_text("ledger")
        expect(page.locator("#findings")).to_contain_text("held watermark")
        expect(page.locator("#journal")).to_contain_text("OFFSET_OUT_OF_RANGE")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".scroll").evaluate_all("all => all.every((node) => node.scrollWidth <= node.clientWidth)")
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder := os.environ.get("LOWMARK_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{scheme}-{width}.png", full_page=True)
    assert len(backgrounds) == 2
